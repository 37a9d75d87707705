#include "policy/plan.h"

#include <fnmatch.h>

#include <algorithm>
#include <ranges>

#include "core/nearest.h"
#include "policy/kernels.h"
#include "policy/precision_choice.h"
#include "policy/quantised_op.h"
#include "policy/weights.h"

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

std::vector<std::string> names_to_match(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node& node : graph.nodes)
    names.insert(names.end(), {node.name, node.source.module, "type:" + node.type});
  return names;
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

OpNumerics numerics_of(const Node& node, Format declared, std::optional<Format> low,
                       Format accumulator) {
  OpNumerics numerics{low.value_or(declared), low};
  // TF32 exists only inside a tensor core.
  if (low == Format::tf32) numerics.storage = Format::fp32;
  if (low == Format::tf32 && !multiplies(node.role)) numerics.label = Format::fp32;
  numerics.arithmetic.stashes = low.value_or(Format::fp16) < Format::tf32;
  if (multiplies(node.role)) numerics.arithmetic.operands = *numerics.label;
  numerics.arithmetic.is_one_product = node.kind == OpKind::matmul;
  if ((multiplies(node.role) || node.role == Role::sum) && numerics.label == Format::fp16) {
    numerics.arithmetic.accumulator = accumulator;
  }
  return numerics;
}

std::vector<PrecisionChoice> choices_of_policy(const Program& program, const Policy& policy,
                                               const std::vector<bool>& kept) {
  const size_t count = program.graph().nodes.size();
  if (!policy.precision) return {count, {false, fact::PolicyRule::declared}};
  if (is_tensorflows(policy.kind))
    return choose_as_tensorflow(program, policy.lists, policy.kind == PolicyKind::tf_amp_2_22);
  if (policy.kind == PolicyKind::torch_amp) return choose_as_autocast(program, kept);
  std::vector<PrecisionChoice> choices(count, {true, fact::PolicyRule::converts_all});
  const Graph& graph = program.graph();
  for (size_t id = 0; graph.is_converted && id < count; ++id) {
    if (declared_format(graph, graph.nodes[id]) >= Format::fp32)
      choices[id] = {false, fact::PolicyRule::declared};
  }
  return choices;
}

void apply_recipe(const Program& program, const Policy& policy, const Recipe& recipe,
                  const std::vector<bool>& kept, Plan& plan,
                  std::vector<fact::PrecisionReason>* reasons) {
  for (const NodeId id : program.nodes()) {
    if (reasons != nullptr && plan[id].label && !kept[id])
      (*reasons)[id] = fact::PolicyRule::has_no_weight;
  }
  const bool is_fixed = recipe.can_be_calibrated();
  for (const auto& [id, weights] : products_with_weights(program)) {
    if (kept[id]) continue;
    QuantisedOp op{recipe,
                   weights,
                   {},
                   policy.follows_tensor_cores || policy.has_real_tensor_cores,
                   policy.has_real_tensor_cores};
    const auto fixed = policy.fixed_ranges.find(program.graph().nodes[id].name);
    for (size_t at = 0; is_fixed && fixed != policy.fixed_ranges.end() && at < weights.size(); ++at)
      op.ranges[weights[at]] = fixed->second[std::min(at, fixed->second.size() - 1)];
    plan[id].quantised = std::make_shared<const QuantisedOp>(std::move(op));
    if (reasons != nullptr) (*reasons)[id] = fact::PolicyRule::has_weight;
  }
}

}  // namespace

std::vector<bool> matched_by(const Graph& graph, const std::vector<std::string>& patterns,
                             std::string_view flag) {
  std::vector<bool> found(graph.nodes.size());
  for (const std::string& pattern : patterns) {
    bool matched = false;
    for (size_t id = 0; id < found.size(); ++id) {
      if (matches(pattern, graph.nodes[id])) found[id] = matched = true;
    }
    if (!matched) {
      throw InputError("{} {} matches no op's name, module path or type:OP.{}", flag, pattern,
                       did_you_mean(pattern, names_to_match(graph)));
    }
  }
  // Inner nodes have the lower ids.
  for (size_t id = found.size(); id-- > 0;) {
    for (const Region& region : graph.nodes[id].regions) {
      for (const NodeId inner : region.nodes) found[inner] = found[inner] || found[id];
    }
  }
  return found;
}

Plan make_plan(const Program& program, const Policy& policy,
               std::vector<fact::PrecisionReason>* reasons) {
  const Graph& graph = program.graph();
  const std::vector<bool> kept = matched_by(graph, policy.keep_fp32, "--keep-fp32");
  const std::vector<bool> parameters = parameter_ops(program);
  std::vector<PrecisionChoice> choices = choices_of_policy(program, policy, kept);
  Plan plan(graph.nodes.size(), {.storage = Format::fp32});
  if (reasons != nullptr) reasons->assign(plan.size(), fact::PolicyRule::not_needed);
  for (const NodeId id : program.nodes()) {
    const Node& node = graph.nodes[id];
    const std::optional<Format> declared = declared_format(graph, node);
    PrecisionChoice& choice = choices[id];
    if (declared) plan[id].label = Format::fp32;
    if (!declared) {
      choice.reason = fact::PolicyRule::no_floats;
    } else if (kept[id]) {
      choice.reason = fact::PolicyRule::kept_on_request;
    } else if (parameters[id] && choice.low && !is_tensorflows(policy.kind)) {
      choice.reason = fact::PolicyRule::computes_parameter;
    } else {
      const std::optional<Format> own =
          node.allows_tf32 ? std::optional(Format::tf32) : std::nullopt;
      plan[id] =
          numerics_of(node, *declared, choice.low ? policy.precision : own, policy.accumulator);
      plan[id].wide_inputs = choice.low ? choice.wide_inputs : 0;
    }
    if (reasons != nullptr) (*reasons)[id] = std::move(choice.reason);
  }
  if (policy.kernels) follow_kernels(*policy.kernels, program, plan);
  if (policy.recipe) apply_recipe(program, policy, *policy.recipe, kept, plan, reasons);
  return plan;
}

std::optional<Format> reported_format(const OpNumerics& numerics) {
  return numerics.quantised ? numerics.quantised->recipe.element() : numerics.label;
}

Format narrowest_format(const Program& program, const Plan& plan) {
  Format narrowest = Format::fp32;
  for (const NodeId id : program.nodes()) {
    // An If or a Loop rounds nothing itself.
    const Node& node = program.graph().nodes[id];
    if (node.control != Control::none || !node.unsupported.empty()) continue;
    if (plan[id].arithmetic.stashes) narrowest = std::min(narrowest, node.stash);
    narrowest = std::min(narrowest, plan[id].label.value_or(narrowest));
  }
  return narrowest;
}

}  // namespace opdiff
