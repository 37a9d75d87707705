#include "api/inputs/prepared_sample.h"

#include <fnmatch.h>

#include <algorithm>

#include "core/nearest.h"
#include "core/text.h"
#include "exec/feeds.h"
#include "reports/sentences/facts.h"

namespace opdiff::api {
namespace {

std::vector<std::pair<std::string, ValueId>> outputs_of(const Graph& graph,
                                                        const RunOptions& options) {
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
void check_nodes(const std::string& model, PreparedSample& prepared) {
  std::vector<fact::MalformedOp> flawed;
  for (const NodeId id : prepared.program.nodes()) {
    const Node& node = prepared.program.graph().nodes[id];
    if (node.is_broken()) {
      throw InputError(
          "cannot read {}: node \"{}\" ({}): {}. `opdiff inspect` lists all such nodes", model,
          node.name, node.type, node.flaw);
    }
    if (!node.flaw.empty()) flawed.push_back({node.op_name(), node.flaw});
  }
  if (flawed.empty()) return;
  prepared.notes.emplace_back(fact::MalformedOps{flawed});
}

void set_up_gradients(const RunOptions& options, Program& program) {
  ValueIds seeds;
  for (const std::string& name : options.gradient_seeds) {
    seeds.push_back(find_value(program.graph(), name, "--gradient-seed"));
    if (!program.graph().holds_floats(seeds.back()))
      throw InputError("--gradient-seed: \"{}\" holds no floats", name);
  }
  if (!seeds.empty()) program.seed_gradients(seeds);
  if (options.loss_scale) program.scale_loss(*options.loss_scale);
  if (program.has_gradients()) return;
  if (!seeds.empty()) throw InputError("--gradient-seed: no output depends on it");
  if (options.loss_scale) {
    throw InputError(
        "--loss-scale: no output is a gradient. If one is, name the start of the backward pass "
        "with --gradient-seed");
  }
}

// Both names may hold "=", so the split is the first that leaves the name of an input.
void mask_outputs(const std::string& argument, PreparedSample& prepared) {
  Program& program = prepared.program;
  const Graph& graph = program.graph();
  size_t cut = argument.find('=');

  while (!graph.find_loosely(argument.substr(cut + 1)) &&
         argument.find('=', cut + 1) != std::string::npos)
    cut = argument.find('=', cut + 1);
  const ValueId mask = find_value(graph, argument.substr(cut + 1), "--output-mask");
  if (program.given(mask) == nullptr)
    throw InputError("--output-mask: \"{}\" is no input with data", graph.values[mask].name);
  const std::string pattern = argument.substr(0, cut);
  std::vector<std::string> others;
  for (const auto& [name, id] : prepared.output_names) {
    const bool matches =
        graph.find_loosely(pattern) == id || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
    matches ? program.mask_output(id, mask) : others.push_back(name);
  }
  if (others.size() == prepared.output_names.size())
    throw InputError("--output-mask: no output is called \"{}\"; they are {}.{}", pattern,
                     listed(others), did_you_mean(pattern, others));
}

void load_recording(const Sample& sample, PreparedSample& prepared) {
  MatchedRecording bound = match_recording(prepared.program, read_all(sample.recorded));
  prepared.recording = std::move(bound.tensors);
  prepared.notes.insert(prepared.notes.end(), bound.notes.begin(), bound.notes.end());
}

Generation generation_of(const Graph& graph, const RunOptions& options, int64_t most_bytes) {
  Generation generation{.seed = static_cast<uint64_t>(options.seed.value_or(0)),
                        .most_bytes = most_bytes};
  generation.shapes = shapes_of(graph, options);
  for (const auto& [name, range] : options.ranges)
    generation.ranges[find_value(graph, name, "--range")] = range;
  generation.dimensions = options.dimensions;
  return generation;
}

}  // namespace

GivenShapes shapes_of(const Graph& graph, const RunOptions& options) {
  GivenShapes shapes;
  for (const auto& [name, shape] : options.shapes)
    shapes[find_value(graph, name, "--shape")] = shape;
  return shapes;
}

PreparedSample cut_program(const Graph& graph, const RunOptions& options, const Sample& sample) {
  const auto names = outputs_of(graph, options);
  ValueIds outputs;
  for (const auto& [name, id] : names) {
    if (std::ranges::count(outputs, id) == 0) outputs.push_back(id);
  }
  MatchedInputs bound =
      match_inputs(graph, outputs, read_all(sample.inputs), sample.recorded.empty());
  return {{graph, outputs, std::move(bound.feeds),
           sample.recorded.empty() ? ValueIds() : graph.loose_ends},
          names,
          std::move(bound.unmatched),
          std::move(bound.notes)};
}

PreparedSample prepare_sample(const Graph& graph, const std::string& model_name,
                              const RunOptions& options, const Sample& sample, Backend& backend,
                              int64_t most_bytes) {
  Generation generation = generation_of(graph, options, most_bytes);
  generation.backend = &backend;
  PreparedSample prepared = cut_program(graph, options, sample);
  Program& program = prepared.program;
  if (program.outputs().empty() && program.nodes().empty())
    throw InputError("{} has no outputs; name one with --outputs", model_name);
  check_nodes(model_name, prepared);
  set_up_gradients(options, program);
  if (!sample.recorded.empty()) load_recording(sample, prepared);
  if (prepared.recording) {
    // Those were for raw files.
    std::erase_if(generation.shapes,
                  [&](const auto& given) { return prepared.recording->contains(given.first); });
  }
  if (!prepared.unmatched.empty()) {
    for (const ValueId open : program.open_inputs()) {
      if (graph.values[open].is_variable) continue;
      throw InputError("input \"{}\" has no data, and no input is called {}. The model takes {}",
                       graph.values[open].name, listed(reports::given_phrases(prepared.unmatched)),
                       describe_inputs(graph));
    }
    // One file may hold both the inputs and the recording.
    if (sample.recorded.empty() || sample.recorded[0].label != sample.inputs[0].label) {
      prepared.notes.emplace_back(fact::IgnoredInputs{prepared.unmatched});
    }
  }
  if (const ValueIds open = program.open_inputs(); prepared.recording && !open.empty()) {
    const Value& value = graph.values[open[0]];
    throw InputError(
        "\"{}\" has no data, and a recording can only be judged on what it was made with; give "
        "that with {}",
        value.name, value.is_variable ? "--checkpoint" : "--inputs");
  }
  prepared.generated = generate_inputs(program, generation);
  for (const auto& [output, mask] : options.output_masks)
    mask_outputs(fmt::format("{}={}", output, mask), prepared);
  return prepared;
}

}  // namespace opdiff::api
