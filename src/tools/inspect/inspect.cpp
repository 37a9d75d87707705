#include "tools/inspect/inspect.h"

#include <algorithm>
#include <map>

namespace opdiff {
namespace {

Endpoint endpoint_of(const Value& value) {
  // A foreign type reads "type string".
  const std::string foreign = value.foreign_type.substr(value.foreign_type.find(' ') + 1);
  return {value.name, foreign.empty() ? std::string(name_of(value.dtype)) : foreign,
          value.shape ? to_string(*value.shape) : ""};
}

void describe_values(const Program& program, Inspection& inspection) {
  const Graph& graph = program.graph();
  for (const ValueId id : graph.main.inputs) {
    const Value& input = graph.values[id];
    if (!input.unlisted && !input.constant) inspection.inputs.push_back(endpoint_of(input));
  }
  for (const ValueId id : program.outputs())
    inspection.outputs.push_back(endpoint_of(graph.values[id]));
  for (const Value& value : graph.values) {
    if (value.is_variable) ++inspection.variables;
    if (value.constant)
      ++(value.is_variable ? inspection.restored_variables : inspection.constants);
  }
}

// A saver works on text, with ops that are of no interest unless the outputs need them.
bool is_incidental(const Graph& graph, const Node& node) {
  const auto foreign = [&](ValueId id) {
    return id != no_value && !graph.values[id].foreign_type.empty();
  };
  const auto kept_house = [&](ValueId id) {
    const NodeId producer = id == no_value ? no_node : graph.values[id].producer;
    return producer != no_node && graph.nodes[producer].housekeeping;
  };
  return node.housekeeping || std::ranges::any_of(node.inputs, foreign) ||
         std::ranges::any_of(node.inputs, kept_house);
}

void count_types(Inspection& inspection) {
  std::map<std::string, int64_t> counts;
  for (const PlannedOp& planned : inspection.ops) ++counts[planned.op.type];
  inspection.op_counts.assign(counts.begin(), counts.end());
  std::ranges::stable_sort(inspection.op_counts, std::greater(),
                           &std::pair<std::string, int64_t>::second);
}

}  // namespace

Inspection inspect(const Program& program, const Policy& policy,
                   const std::vector<std::string>& why) {
  const Graph& graph = program.graph();
  Inspection inspection{
      .framework = graph.framework, .precision = policy.precision, .policy = policy.kind};
  if (policy.recipe) inspection.recipe = policy.recipe->name;
  describe_values(program, inspection);
  std::vector<fact::PrecisionReason> reasons;
  const Plan plan = make_plan(program, policy, &reasons);
  const std::vector<bool> asked = matched_by(graph, why, "--why");
  std::vector<bool> needed(graph.nodes.size());
  for (const NodeId id : program.nodes()) needed[id] = true;
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    const OpName name = node.op_name();
    if (!node.flaw.empty()) inspection.malformed.push_back({name, node.flaw});
    if (node.implied) continue;
    const bool lacking = !node.unsupported.empty() && node.unsupported != "malformed";
    if (lacking && (needed[id] || !is_incidental(graph, node))) {
      add_unsupported(inspection.unsupported, name, node.unsupported);
    }
    const bool computes = node.control == Control::none;
    const std::optional<Format> precision = computes ? reported_format(plan[id]) : std::nullopt;
    inspection.ops.push_back(
        {name, precision, needed[id],
         policy.recipe ? plan[id].quantised != nullptr : precision && *precision < Format::fp32,
         computes ? reasons[id] : fact::PolicyRule::has_regions, asked[id]});
  }
  count_types(inspection);
  return inspection;
}

}  // namespace opdiff
