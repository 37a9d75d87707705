#include "verdict/coverage.h"

#include <algorithm>

#include "core/text.h"
#include "verdict/lineage.h"

namespace opdiff {
namespace {

OpReport report_op(const Experiment& experiment, const Survey& survey, NodeId id) {
  OpReport op{experiment.op_name(id), experiment.target.precision(id).label};
  op.bound_ratio = survey.kernels[id].bound_ratio;
  op.variation = survey.kernels[id].variation;
  op.warning = survey.kernels[id].warning;
  for (const ValueId output : experiment.node(id).outputs) {
    if (output == no_value) continue;
    const TensorReport& tensor = survey.tensors[output];
    if (tensor.reference || tensor.target) op.outputs.push_back(tensor);
  }
  return op;
}

std::string why_not_judged(const Experiment& experiment, const Survey& survey, NodeId id) {
  const auto& abandoned = experiment.program->abandoned();
  if (abandoned.contains(id)) return abandoned.at(id);
  if (survey.fates[id] == Fate::not_reached) return "in a branch or a loop that was not entered";
  return experiment.node(id).unsupported.empty() ? "after an op that could not run" : "unsupported";
}

// With a recording, the run goes on past an op that cannot run if it holds that op's results.
bool stops_run(const Experiment& experiment, NodeId id) {
  if (experiment.audit == nullptr) return true;
  const auto is_given = [&](ValueId output) {
    return experiment.program->given(output) != nullptr;
  };
  const auto is_adopted = [&](ValueId output) { return output != no_value && is_given(output); };
  const Node& node = experiment.node(id);
  return !node.is_random() && std::ranges::none_of(node.outputs, is_adopted);
}

std::string missing_output(const Experiment& experiment, ValueId id, const Tensor& value) {
  const Value& output = experiment.graph().values[id];
  if (value.is_dead())
    return fmt::format("output \"{}\" lies in a branch that was not taken", output.name);
  if (output.foreign_type.empty())
    return fmt::format("output \"{}\" is not recorded, and cannot be computed", output.name);
  return fmt::format("opdiff cannot hold output \"{}\": {}", output.name, output.foreign_type);
}

std::string find_obstacle(const Experiment& experiment, const Survey& survey) {
  const Program& program = *experiment.program;
  for (const auto& [id, reason] : program.abandoned()) {
    if (!stops_run(experiment, id)) continue;
    return fmt::format("{} ({}): {}", experiment.node(id).name, experiment.node(id).type, reason);
  }
  const auto lacking = std::ranges::count_if(program.nodes(), [&](NodeId id) {
    return survey.fates[id] == Fate::skipped && !experiment.node(id).unsupported.empty() &&
           stops_run(experiment, id);
  });
  if (lacking > 0) return fmt::format("opdiff cannot run {}", counted(lacking, "op"));
  for (const ValueId id : program.outputs()) {
    const Tensor value = survey.reference.value(id, *experiment.reference.backend);
    if (!value) return missing_output(experiment, id, value);
  }
  const auto was_compared = [&](NodeId id) {
    return survey.fates[id] == Fate::ran &&
           std::ranges::any_of(experiment.node(id).outputs, [&](ValueId output) {
             return output != no_value && survey.tensors[output].target;
           });
  };
  const bool idle =
      experiment.audit != nullptr && std::ranges::none_of(program.nodes(), was_compared);
  return idle ? "opdiff can compute none of the recorded tensors" : "";
}

}  // namespace

void report_coverage(const Experiment& experiment, const Survey& survey, Result& result) {
  const Program& program = *experiment.program;
  const auto leave_out = [&](const Node& node, const std::string& reason) {
    auto group = std::ranges::find(result.not_judged, reason, &NotJudged::reason);
    if (group == result.not_judged.end()) group = result.not_judged.insert(group, {{}, reason});
    group->ops.push_back(node.name);
  };
  const Lineage lineage(experiment, survey);
  std::vector<bool> needed(experiment.graph().nodes.size());
  for (const NodeId id : program.nodes()) {
    const Node& node = experiment.node(id);
    needed[id] = true;
    if (node.implied && !program.abandoned().contains(id)) continue;
    if (survey.fates[id] == Fate::ran) {
      result.ops.push_back(report_op(experiment, survey, id));
      result.ops.back().inputs = lineage.inputs_of(id);
      if (!survey.kernels[id].not_judged.empty()) leave_out(node, survey.kernels[id].not_judged);
      continue;
    }
    leave_out(node, why_not_judged(experiment, survey, id));
    if (!node.unsupported.empty())
      add_unsupported(result.unsupported, experiment.op_name(id), node.unsupported);
  }
  for (size_t id = 0; id < needed.size(); ++id) {
    const Node& node = experiment.graph().nodes[id];
    if (!needed[id] && !node.implied) leave_out(node, "not needed for the outputs");
  }

  result.obstacle = find_obstacle(experiment, survey);
}

}  // namespace opdiff
