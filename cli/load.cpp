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

ValueIds outputs_of(const Graph& graph, const RunOptions& options) {
  ValueIds wanted = options.outputs.empty() ? graph.main.outputs : ValueIds();
  for (const std::string& name : options.outputs)
    wanted.push_back(find_value(graph, name, "--outputs"));
  if (wanted.empty()) throw InputError("{} has no outputs; name one with --outputs", options.model);
  ValueIds outputs;
  for (const ValueId id : wanted) {
    if (std::ranges::count(outputs, id) == 0) outputs.push_back(id);
  }
  return outputs;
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

Loaded load_program(const Graph& graph, const RunOptions& options, int64_t most_bytes) {
  const Generation generation = generation_of(graph, options, most_bytes);
  std::vector<TensorFile> files;
  for (const std::string& argument : options.inputs)
    files.push_back(read_input(argument, most_bytes));
  BoundFeeds bound = bind_feeds(graph, files);
  Program program(graph, outputs_of(graph, options), std::move(bound.feeds));
  if (!bound.unmatched.empty()) {
    const ValueIds open = program.open_inputs();
    if (!open.empty()) {
      throw InputError("input \"{}\" has no data, and no input is called {}. The model takes {}",
                       graph.values[open.front()].name, listed(bound.unmatched),
                       describe_inputs(graph));
    }
    bound.notes.push_back(
        fmt::format("Ignored, as no input has the name: {}.", listed(bound.unmatched, 4)));
  }
  Generated generated = generate_inputs(program, generation);
  return {std::move(program), std::move(generated), std::move(bound.notes)};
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
