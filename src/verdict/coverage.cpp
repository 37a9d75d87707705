#include "verdict/coverage.h"

#include <algorithm>

#include "core/text.h"

namespace opdiff {
namespace {

OpReport report_op(const Experiment& experiment, const Survey& survey, NodeId id) {
  OpReport op{experiment.op_name(id), experiment.target.precision(id).label};
  op.bound_ratio = survey.kernels[id].bound_ratio;
  op.variation = survey.kernels[id].variation;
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

void note_suspicions(const Experiment& experiment, const Survey& survey, Result& result) {
  std::vector<std::string> ops;
  std::string evidence;
  for (const NodeId id : experiment.program->nodes()) {
    if (survey.kernels[id].suspicion.empty()) continue;
    if (ops.empty()) evidence = survey.kernels[id].suspicion;
    ops.push_back(experiment.node(id).name);
  }
  if (ops.empty()) return;
  result.notes.push_back(
      fmt::format("TF32 seems to be in use, unasked, in {}. The first is inside its bound, but {}. "
                  "`opdiff doctor` tests for that.",
                  listed(ops, 3), evidence));
}

}  // namespace

void report_coverage(const Experiment& experiment, const Survey& survey, Result& result) {
  note_suspicions(experiment, survey, result);
  const Program& program = *experiment.program;
  const auto leave_out = [&](const Node& node, const std::string& reason) {
    auto group = std::ranges::find(result.not_judged, reason, &NotJudged::reason);
    if (group == result.not_judged.end()) group = result.not_judged.insert(group, {{}, reason});
    group->ops.push_back(node.name);
  };
  std::vector<bool> needed(experiment.graph().nodes.size());
  for (const NodeId id : program.nodes()) {
    const Node& node = experiment.node(id);
    needed[id] = true;
    if (node.implied && !program.abandoned().contains(id)) continue;
    if (survey.fates[id] == Fate::ran) {
      result.ops.push_back(report_op(experiment, survey, id));
      if (survey.kernels[id].bound_too_wide)
        leave_out(node, "too wide a bound, so only the outputs' drift covers it");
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

  const auto lacking = std::ranges::count_if(program.nodes(), [&](NodeId id) {
    return survey.fates[id] == Fate::skipped && !experiment.node(id).unsupported.empty();
  });
  if (lacking > 0) result.obstacle = fmt::format("opdiff cannot run {}", counted(lacking, "op"));
  if (!program.abandoned().empty()) {
    const auto& [id, reason] = *program.abandoned().begin();
    result.obstacle =
        fmt::format("{} ({}): {}", experiment.node(id).name, experiment.node(id).type, reason);
  }
  for (const ValueId id : program.outputs()) {
    const Tensor value = survey.reference.value(id, *experiment.reference.backend);
    if (value || !result.obstacle.empty()) continue;
    const Value& output = experiment.graph().values[id];
    result.obstacle =
        value.is_dead()
            ? fmt::format("output \"{}\" lies in a branch that was not taken", output.name)
            : fmt::format("opdiff cannot hold output \"{}\": {}", output.name, output.foreign_type);
  }
}

}  // namespace opdiff
