#include "exec/plan.h"

#include <fnmatch.h>

#include <algorithm>
#include <ranges>

namespace opdiff {
namespace {

// A name may itself hold brackets or stars.
bool matches_text(const std::string& pattern, const std::string& text) {
  return pattern == text || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

bool matches(const std::string& pattern, const Node& node) {
  if (pattern.starts_with("type:")) return matches_text(pattern.substr(5), node.type);
  const std::string& module = node.source.module;
  return matches_text(pattern, node.name) ||
         (!module.empty() &&
          (matches_text(pattern, module) || matches_text(pattern + ".*", module)));
}

std::vector<bool> kept_by_patterns(const Graph& graph, const std::vector<std::string>& patterns) {
  std::vector<bool> kept(graph.nodes.size());
  for (const std::string& pattern : patterns) {
    bool matched = false;
    for (size_t id = 0; id < kept.size(); ++id) {
      if (matches(pattern, graph.nodes[id])) kept[id] = matched = true;
    }
    if (!matched) {
      throw InputError("--keep-fp32 {} matches no op's name, module path or type:OP", pattern);
    }
  }
  // Keeping an If or a Loop keeps what is inside. Inner nodes have the lower ids.
  for (size_t id = kept.size(); id-- > 0;) {
    for (const Region& region : graph.nodes[id].regions) {
      for (const NodeId inner : region.nodes) kept[inner] = kept[inner] || kept[id];
    }
  }
  return kept;
}

// The ops whose floats serve only as parameters, such as the arithmetic behind Resize's scales.
std::vector<bool> parameter_ops(const Program& program) {
  const Graph& graph = program.graph();
  std::vector<bool> is_data(graph.values.size());
  std::vector<bool> result(graph.nodes.size());
  for (const ValueId output : program.outputs()) is_data[output] = true;
  for (const NodeId id : std::views::reverse(program.nodes())) {
    const Node& node = graph.nodes[id];
    for (const Region& region : node.regions) {
      for (const ValueId output : region.outputs) is_data[output] = true;
    }
    const auto floats = [&](ValueId value) { return graph.holds_floats(value); };
    const auto data = [&](ValueId value) { return value != no_value && is_data[value]; };
    result[id] = std::ranges::any_of(node.outputs, floats) &&
                 std::ranges::none_of(node.outputs, data) && node.control == Control::none;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ValueId input = node.inputs[index];
      if (input != no_value && !result[id] && !node.is_exact(index)) is_data[input] = true;
    }
  }
  return result;
}

// That of its first float result, or else of its first float operand.
std::optional<Format> declared_format(const Graph& graph, const Node& node) {
  for (const ValueId output : node.outputs) {
    if (graph.holds_floats(output)) return format_of(graph.values[output].dtype);
  }
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const ValueId input = node.inputs[index];
    if (graph.holds_floats(input) && !node.is_exact(index)) {
      return format_of(graph.values[input].dtype);
    }
  }
  return std::nullopt;
}

Precision precision_of(const Node& node, Format declared, const Policy& policy) {
  const bool multiplies = node.role == Role::product || node.role == Role::recurrent;
  Precision precision{policy.precision.value_or(declared), policy.precision};
  // TF32 exists only inside a tensor core.
  if (policy.precision == Format::tf32) precision.storage = Format::fp32;
  if (policy.precision == Format::tf32 && !multiplies) precision.label = Format::fp32;
  if (multiplies) precision.arithmetic.operands = *precision.label;
  if ((multiplies || node.role == Role::sum) && precision.label == Format::fp16) {
    precision.arithmetic.accumulator = policy.accumulator;
  }
  return precision;
}

}  // namespace

Plan make_plan(const Program& program, const Policy& policy) {
  const Graph& graph = program.graph();
  const std::vector<bool> kept = kept_by_patterns(graph, policy.keep_fp32);
  const std::vector<bool> parameters = parameter_ops(program);
  Plan plan(graph.nodes.size(), {.storage = Format::fp32});
  for (const NodeId id : program.nodes()) {
    const std::optional<Format> declared = declared_format(graph, graph.nodes[id]);
    if (!declared || !graph.nodes[id].unsupported.empty()) continue;
    plan[id].label = Format::fp32;
    if (kept[id] || (parameters[id] && policy.precision)) continue;
    plan[id] = precision_of(graph.nodes[id], *declared, policy);
  }
  return plan;
}

Format narrowest_format(const Program& program, const Plan& plan) {
  Format narrowest = Format::fp32;
  for (const NodeId id : program.nodes()) {
    // An If or a Loop rounds nothing itself.
    if (program.graph().nodes[id].control != Control::none) continue;
    narrowest = std::min(narrowest, plan[id].label.value_or(narrowest));
  }
  return narrowest;
}

}  // namespace opdiff
