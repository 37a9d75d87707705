#include "tools/fix/precautions.h"

#include <algorithm>

#include "explain/keep_patterns.h"

namespace opdiff {
namespace {

using Kind = fact::Precaution::Kind;

// The square of a deviation past this is past FP16's range.
constexpr double largest_deviation = 256;
// Attention scores get the room that `fix` leaves other values by default.
constexpr double score_headroom = 4;
// How much larger a layer's values may be on another input, where a layer like it has large ones.
constexpr double largest_surge = 256;

bool works_by_element(const Node& node) {
  using enum OpKind;
  if (node.control != Control::none || node.quantises) return false;
  const bool is_function = node.kind == other && node.role == Role::general;
  return node.role == Role::move || is_function ||
         node.is_one_of({add,     add_many, add_bias, subtract, multiply,   divide, reciprocal,
                         power,   square,   sqrt,     rsqrt,    exp,        expm1,  log,
                         log1p,   erf,      acos,     asin,     tan,        cosh,   sinh,
                         abs,     negate,   sign,     ceil,     floor,      round,  maximum,
                         minimum, clamp,    select,   relu,     leaky_relu, prelu,  elu,
                         selu,    sigmoid,  tanh,     softplus, softsign,   cast,   cast_like,
                         concat,  stack,    pad,      fill});
}

bool makes_whole_numbers(const Graph& graph, const Node& node) {
  if (!node.is_one_of({OpKind::cast, OpKind::cast_like}) || node.quantises || node.inputs.empty() ||
      node.outputs.empty() || node.outputs[0] == no_value)
    return false;
  const DType result = graph.values[node.outputs[0]].dtype;
  return graph.holds_floats(node.inputs[0]) && !is_float(result) && result != DType::boolean;
}

// Truncation turns the last bit of a value into a whole step, so rounding that is right on every
// sample, or in the emulation alone, proves nothing. A sum on the way is a count, and ends it.
void keep_arithmetic_of_indices(const Program& program, Precautions& found) {
  const Graph& graph = program.graph();
  std::multimap<ValueId, ValueId> sources;
  std::vector<std::pair<ValueId, NodeId>> open;
  for (const NodeId id : program.nodes()) {
    const Node& node = graph.nodes[id];
    for (const Link link : links_of(node)) sources.emplace(link.to, link.from);
    if (!makes_whole_numbers(graph, node)) continue;
    found[id] = {Kind::makes_whole_number, node.name};
    open.emplace_back(node.inputs[0], id);
  }
  std::vector<bool> seen(graph.values.size());
  while (!open.empty()) {
    const auto [value, end] = open.back();
    open.pop_back();
    if (!graph.holds_floats(value) || seen[value]) continue;
    seen[value] = true;
    for (auto [at, last] = sources.equal_range(value); at != last; ++at)
      open.emplace_back(at->second, end);
    const NodeId id = graph.values[value].producer;
    if (id == no_node) continue;
    const Node& node = graph.nodes[id];
    if (works_by_element(node) || node.is_one_of({OpKind::reduce_sum, OpKind::cumulative_sum}))
      found[id] = {Kind::makes_whole_number, graph.nodes[end].name};
    if (!works_by_element(node)) continue;
    for (const ValueId input : node.inputs) open.emplace_back(input, end);
  }
}

// The products of a plain stack, such as "net.0" and "net.2", share no job, and cost most.
bool is_in_a_layer(const Node& node) {
  const std::string pattern = any_number(node.source.module);
  return pattern != node.source.module && !(multiplies(node.role) && pattern.ends_with(".*"));
}

}  // namespace

Precautions precautions_for(const Trials& trials, Format format) {
  Precautions found;
  keep_arithmetic_of_indices(trials.program(), found);
  for (const NodeId id : trials.program().nodes()) {
    const Node& node = trials.graph().nodes[id];
    // Both as in ONNX Runtime's CUDA kernels.
    if (node.kind == OpKind::cumulative_sum) found[id] = {Kind::running_sum};
    if (node.kind == OpKind::instance_norm && format == Format::fp16 &&
        trials.magnitude(node.inputs[0]) > largest_deviation)
      found[id] = {Kind::narrow_variance};
  }
  for (const auto& [id, score] : trials.largest_scores()) {
    if (score * score_headroom > traits(format).largest) found[id] = {Kind::large_scores};
  }
  return found;
}

Precautions in_other_layers(const Trials& trials, Format format, const NodeSet& large,
                            const NodeSet& candidates) {
  const Graph& graph = trials.graph();
  const auto is_in_reach = [&](ValueId id) {
    return graph.holds_floats(id) && trials.magnitude(id) * largest_surge > traits(format).largest;
  };
  std::map<std::string, NodeId> jobs;
  for (const NodeId id : large) {
    if (is_in_a_layer(graph.nodes[id])) jobs.emplace(job_of(graph.nodes[id]), id);
  }
  Precautions found;
  for (const NodeId id : candidates) {
    const Node& node = graph.nodes[id];
    if (std::ranges::none_of(node.inputs, is_in_reach) &&
        std::ranges::none_of(node.outputs, is_in_reach))
      continue;
    const auto same = jobs.find(job_of(node));
    if (same != jobs.end())
      found[id] = {Kind::large_in_other_layer, graph.nodes[same->second].name};
  }
  return found;
}

std::string job_of(const Node& node) {
  // An exporter numbers every node of a type but the first.
  std::string name = any_number(node.name);
  if (name.ends_with("_*")) name.resize(name.size() - 2);
  return fmt::format("{} {} {} {}", node.type, name, any_number(node.source.module),
                     node.source.line);
}

}  // namespace opdiff
