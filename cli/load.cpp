#include "cli/load.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "cli/flag_values.h"
#include "core/text.h"
#include "exec/feeds.h"
#include "io/tensor_file.h"

namespace opdiff::cli {
namespace {

// Both a name and a path may hold "=", so the split is the first that leaves a file that exists.
TensorFile read_input(const std::string& argument, int64_t most_bytes) {
  const auto exists = [](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::exists(path, ignored);
  };
  size_t cut = exists(argument) ? std::string::npos : argument.find('=');
  for (size_t at = cut; at != std::string::npos; at = argument.find('=', at + 1)) {
    if (!exists(argument.substr(at + 1))) continue;
    cut = at;
    break;
  }
  TensorFile file{argument};
  if (cut != std::string::npos) file = {argument.substr(cut + 1), argument.substr(0, cut)};
  file.tensors = io::read_tensors(file.path, most_bytes);
  return file;
}

std::vector<std::pair<std::string, ValueId>> outputs_of(const Graph& graph,
                                                        const GraphOptions& options) {
  std::vector<std::pair<std::string, ValueId>> outputs;
  const auto add = [&](const std::string& name, ValueId id) {
    if (std::ranges::count(outputs, std::pair(name, id)) == 0) outputs.emplace_back(name, id);
  };
  for (const std::string& name : options.outputs) add(name, find_value(graph, name, "--outputs"));
  for (const ValueId id : options.outputs.empty() ? graph.main.outputs : ValueIds())
    add(graph.values[id].name, id);
  return outputs;
}

// TensorFlow would refuse any of them, but one that lacks only a type can run here.
void check_nodes(const std::string& model, Loaded& loaded) {
  std::vector<std::string> flawed;
  for (const NodeId id : loaded.program.nodes()) {
    const Node& node = loaded.program.graph().nodes[id];
    if (node.is_broken()) {
      throw InputError(
          "cannot read {}: node \"{}\" ({}): {}. `opdiff inspect` lists all such nodes", model,
          node.name, node.type, node.flaw);
    }
    if (!node.flaw.empty())
      flawed.push_back(fmt::format("{} ({}): {}", node.name, node.type, node.flaw));
  }
  if (flawed.empty()) return;
  loaded.notes.push_back(
      fmt::format("Malformed, and run with the types of their inputs: {}.", listed(flawed, 3)));
}

void set_up_gradients(const RunOptions& options, Program& program) {
  ValueIds seeds;
  for (const std::string& name : options.gradient_seeds) {
    seeds.push_back(find_value(program.graph(), name, "--gradient-seed"));
    if (!program.graph().holds_floats(seeds.back()))
      throw InputError("--gradient-seed: \"{}\" holds no floats", name);
  }
  if (!seeds.empty()) program.seed_gradients(seeds);
  if (!options.loss_scale.empty()) program.scale_loss(parse_loss_scale(options.loss_scale));
  if (program.has_gradients()) return;
  if (!seeds.empty()) throw InputError("--gradient-seed: no output depends on it");
  if (!options.loss_scale.empty()) {
    throw InputError(
        "--loss-scale: no output is a gradient. If one is, name the start of the backward pass "
        "with --gradient-seed");
  }
}

Generation generation_of(const Graph& graph, const RunOptions& options, int64_t most_bytes) {
  Generation generation{.seed = static_cast<uint64_t>(parse_count("--seed", options.seed, 0)),
                        .most_bytes = most_bytes};
  for (const std::string& text : options.shapes) {
    const auto [name, shape] = parse_shape(text);
    generation.shapes[find_value(graph, name, "--shape")] = shape;
  }
  for (const std::string& text : options.ranges) {
    const auto [name, range] = parse_range(text);
    generation.ranges[find_value(graph, name, "--range")] = range;
  }
  for (const std::string& text : options.dimensions) {
    const auto [symbol, size] = parse_dimension(text);
    generation.dimensions[symbol] = size;
  }
  return generation;
}

}  // namespace

std::vector<std::string> sources_of(const GraphOptions& options) {
  std::vector<std::string> sources{options.model};
  for (const std::string& input : options.inputs) {
    sources.insert(sources.end(), {input, input.substr(input.find('=') + 1)});
  }
  return sources;
}

Loaded cut_program(const Graph& graph, const GraphOptions& options, int64_t most_bytes) {
  std::vector<TensorFile> files;
  for (const std::string& argument : options.inputs)
    files.push_back(read_input(argument, most_bytes));
  const auto names = outputs_of(graph, options);
  ValueIds outputs;
  for (const auto& [name, id] : names) {
    if (std::ranges::count(outputs, id) == 0) outputs.push_back(id);
  }
  BoundFeeds bound = bind_feeds(graph, outputs, files);
  return {{graph, outputs, std::move(bound.feeds)},
          names,
          std::move(bound.unmatched),
          std::move(bound.notes)};
}

Loaded load_program(const Graph& graph, const RunOptions& options, Backend& backend,
                    int64_t most_bytes) {
  Generation generation = generation_of(graph, options, most_bytes);
  generation.backend = &backend;
  Loaded loaded = cut_program(graph, options.graph, most_bytes);
  Program& program = loaded.program;
  if (program.outputs().empty())
    throw InputError("{} has no outputs; name one with --outputs", options.graph.model);
  check_nodes(options.graph.model, loaded);
  set_up_gradients(options, program);
  if (!loaded.unmatched.empty()) {
    for (const ValueId open : program.open_inputs()) {
      if (graph.values[open].is_variable) continue;
      throw InputError("input \"{}\" has no data, and no input is called {}. The model takes {}",
                       graph.values[open].name, listed(loaded.unmatched), describe_inputs(graph));
    }
    loaded.notes.push_back(
        fmt::format("Ignored, as no input has the name: {}.", listed(loaded.unmatched, 4)));
  }
  loaded.generated = generate_inputs(program, generation);
  return loaded;
}

std::string describe(const Generated& generated) {
  constexpr size_t most = 6;
  if (generated.inputs.empty()) return {};
  const std::span shown =
      std::span(generated.inputs).first(std::min(generated.inputs.size(), most));
  std::string text = fmt::format("Generated inputs: {}", fmt::join(shown, "; "));
  if (generated.inputs.size() > most)
    text += fmt::format("; and {} more", generated.inputs.size() - most);
  if (generated.guesses.empty()) return text + '.';
  return fmt::format("{}. These sizes were guessed, and the same flags set them: {}.", text,
                     fmt::join(generated.guesses, " "));
}

}  // namespace opdiff::cli
