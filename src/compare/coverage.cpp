#include "compare/coverage.h"

#include <algorithm>

#include "compare/lineage.h"
#include "core/text.h"

namespace opdiff {
namespace {

OpReport report_op(const RunContext& context, const FirstPass& first_pass, NodeId id) {
  OpReport op{context.op_name(id), context.target.numerics(id).label};
  op.bound_ratio = first_pass.kernels[id].bound_ratio;
  op.variation = first_pass.kernels[id].variation;
  op.warning = first_pass.kernels[id].warning;
  for (const ValueId output : context.node(id).outputs) {
    if (output == no_value) continue;
    const TensorReport& tensor = first_pass.tensors[output];
    if (tensor.reference || tensor.target) op.outputs.push_back(tensor);
  }
  return op;
}

std::string why_not_judged(const RunContext& context, const FirstPass& first_pass, NodeId id) {
  const auto& abandoned = context.program->abandoned();
  if (abandoned.contains(id)) return abandoned.at(id);
  if (first_pass.fates[id] == Fate::not_reached)
    return "in a branch or a loop that was not entered";
  return context.node(id).unsupported.empty() ? "after an op that could not run" : "unsupported";
}

// With a recording, the run goes on past an op that cannot run if it holds that op's results.
bool stops_run(const RunContext& context, NodeId id) {
  if (context.recording_check == nullptr) return true;
  const auto is_given = [&](ValueId output) { return context.program->given(output) != nullptr; };
  const auto is_adopted = [&](ValueId output) { return output != no_value && is_given(output); };
  const Node& node = context.node(id);
  return !node.is_random() && std::ranges::none_of(node.outputs, is_adopted);
}

std::string missing_output(const RunContext& context, ValueId id, const Tensor& value) {
  const Value& output = context.graph().values[id];
  if (value.is_dead())
    return fmt::format("output \"{}\" lies in a branch that was not taken", output.name);
  if (output.foreign_type.empty())
    return fmt::format("output \"{}\" is not recorded, and cannot be computed", output.name);
  return fmt::format("opdiff cannot hold output \"{}\": {}", output.name, output.foreign_type);
}

std::string find_obstacle(const RunContext& context, const FirstPass& first_pass) {
  const Program& program = *context.program;
  for (const auto& [id, reason] : program.abandoned()) {
    if (!stops_run(context, id)) continue;
    return fmt::format("{} ({}): {}", context.node(id).name, context.node(id).type, reason);
  }
  const auto lacking = std::ranges::count_if(program.nodes(), [&](NodeId id) {
    return first_pass.fates[id] == Fate::skipped && !context.node(id).unsupported.empty() &&
           stops_run(context, id);
  });
  if (lacking > 0) return fmt::format("opdiff cannot run {}", counted(lacking, "op"));
  for (const ValueId id : program.outputs()) {
    const Tensor value = first_pass.reference.value(id, *context.reference.backend);
    if (!value) return missing_output(context, id, value);
  }
  const auto was_compared = [&](NodeId id) {
    return first_pass.fates[id] == Fate::ran &&
           std::ranges::any_of(context.node(id).outputs, [&](ValueId output) {
             return output != no_value && first_pass.tensors[output].target;
           });
  };
  const bool idle =
      context.recording_check != nullptr && std::ranges::none_of(program.nodes(), was_compared);
  return idle ? "opdiff can compute none of the recorded tensors" : "";
}

}  // namespace

void report_coverage(const RunContext& context, const FirstPass& first_pass, RunReport& result) {
  const Program& program = *context.program;
  const auto leave_out = [&](const Node& node, const std::string& reason) {
    auto group = std::ranges::find(result.not_judged, reason, &NotJudged::reason);
    if (group == result.not_judged.end()) group = result.not_judged.insert(group, {{}, reason});
    group->ops.push_back(node.name);
  };
  const Lineage lineage(context, first_pass);
  std::vector<bool> needed(context.graph().nodes.size());
  for (const NodeId id : program.nodes()) {
    const Node& node = context.node(id);
    needed[id] = true;
    if (node.implied && !program.abandoned().contains(id)) continue;
    if (first_pass.fates[id] == Fate::ran) {
      result.ops.push_back(report_op(context, first_pass, id));
      result.ops.back().inputs = lineage.inputs_of(id);
      if (!first_pass.kernels[id].not_judged.empty())
        leave_out(node, first_pass.kernels[id].not_judged);
      continue;
    }
    leave_out(node, why_not_judged(context, first_pass, id));
    if (!node.unsupported.empty())
      add_unsupported(result.unsupported, context.op_name(id), node.unsupported);
  }
  for (size_t id = 0; id < needed.size(); ++id) {
    const Node& node = context.graph().nodes[id];
    if (!needed[id] && !node.implied) leave_out(node, "not needed for the outputs");
  }

  result.obstacle = find_obstacle(context, first_pass);
}

}  // namespace opdiff
