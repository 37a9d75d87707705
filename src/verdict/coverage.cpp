#include "verdict/coverage.h"

#include <algorithm>

#include "core/text.h"

namespace opdiff {
namespace {

// The entry with this key, added if there is none.
template <class Entry>
Entry& entry_for(std::vector<Entry>& entries, std::string Entry::* member, const std::string& key) {
  const auto found = std::ranges::find(entries, key, member);
  if (found != entries.end()) return *found;
  entries.emplace_back().*member = key;
  return entries.back();
}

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
    entry_for(result.not_judged, &NotJudged::reason, reason).ops.push_back(node.name);
  };
  std::vector<bool> needed(experiment.graph().nodes.size());
  for (const NodeId id : program.nodes()) {
    const Node& node = experiment.node(id);
    needed[id] = true;
    if (survey.fates[id] == Fate::ran) {
      result.ops.push_back(report_op(experiment, survey, id));
      if (survey.kernels[id].bound_too_wide)
        leave_out(node, "too wide a bound, so only the outputs' drift covers it");
      continue;
    }
    leave_out(node, why_not_judged(experiment, survey, id));
    if (node.unsupported.empty()) continue;
    Unsupported& kind = entry_for(result.unsupported, &Unsupported::type, node.type);
    kind.ops.push_back(node.name);
    if (std::ranges::count(kind.reasons, node.unsupported) == 0) {
      kind.reasons.push_back(node.unsupported);
    }
  }
  for (size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id]) leave_out(experiment.graph().nodes[id], "not needed for the outputs");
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
    if (result.obstacle.empty() && !survey.reference.value(id, *experiment.reference.backend)) {
      const Value& output = experiment.graph().values[id];
      result.obstacle =
          fmt::format("opdiff cannot hold output \"{}\": {}", output.name, output.foreign_type);
    }
  }
}

}  // namespace opdiff
