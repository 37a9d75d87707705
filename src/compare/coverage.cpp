#include "compare/coverage.h"

#include <algorithm>

#include "compare/lineage.h"

namespace opdiff {
namespace {

OpReport report_op(const RunContext& context, const FirstPass& first_pass, NodeId id) {
  OpReport op{context.op_name(id), reported_format(context.target.numerics(id))};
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

fact::Omission why_not_judged(const RunContext& context, const FirstPass& first_pass, NodeId id) {
  using enum fact::Omission::Reason;
  const auto& abandoned = context.program->abandoned();
  if (abandoned.contains(id)) return abandoned.at(id);
  if (first_pass.fates[id] == Fate::not_reached)
    return {first_pass.is_whole ? not_entered : after_interruption};
  return {context.node(id).unsupported.empty() ? after_skipped_op : unsupported};
}

// With a recording, the run goes on past an op that cannot run if it holds that op's results.
bool stops_run(const RunContext& context, NodeId id) {
  if (context.recording_check == nullptr) return true;
  const auto is_given = [&](ValueId output) { return context.program->given(output) != nullptr; };
  const auto is_adopted = [&](ValueId output) { return output != no_value && is_given(output); };
  const Node& node = context.node(id);
  return !node.is_random() && std::ranges::none_of(node.outputs, is_adopted);
}

fact::MissingOutput missing_output(const RunContext& context, ValueId id, const Tensor& value) {
  using enum fact::MissingOutput::Reason;
  const Value& output = context.graph().values[id];
  if (value.is_dead()) return {output.name, branch_not_taken};
  return {output.name, output.foreign_type.empty() ? not_recorded : foreign_type,
          output.foreign_type};
}

bool is_emptied_by_input(const RunContext& context, const FirstPass& first_pass) {
  const Program& program = *context.program;
  const auto is_empty = [&](ValueId id) {
    const Tensor value = first_pass.reference.value(id, *context.reference.backend);
    return !value.list() && element_count(value.shape()) == 0;
  };
  const auto is_fed_nothing = [](const auto& feed) { return feed.second.size() == 0; };
  return !program.outputs().empty() && std::ranges::any_of(program.feeds(), is_fed_nothing) &&
         std::ranges::all_of(program.outputs(), is_empty);
}

std::optional<fact::Obstacle> find_obstacle(const RunContext& context,
                                            const FirstPass& first_pass) {
  const Program& program = *context.program;
  for (const auto& [id, reason] : program.abandoned()) {
    if (!stops_run(context, id)) continue;
    return fact::AbandonedOp{context.op_name(id), reason};
  }
  const auto lacking = std::ranges::count_if(program.nodes(), [&](NodeId id) {
    return first_pass.fates[id] == Fate::skipped && !context.node(id).unsupported.empty() &&
           stops_run(context, id);
  });
  if (lacking > 0) return fact::UnsupportedOps{lacking};
  for (const ValueId id : program.outputs()) {
    const Tensor value = first_pass.reference.value(id, *context.reference.backend);
    if (!value) return missing_output(context, id, value);
  }
  if (is_emptied_by_input(context, first_pass)) return fact::Impasse::empty_input;
  const auto was_compared = [&](NodeId id) {
    return first_pass.fates[id] == Fate::ran &&
           std::ranges::any_of(context.node(id).outputs, [&](ValueId output) {
             return output != no_value && first_pass.tensors[output].target;
           });
  };
  const bool idle =
      context.recording_check != nullptr && std::ranges::none_of(program.nodes(), was_compared);
  if (idle) return fact::Impasse::nothing_to_compare;
  if (const std::optional<fact::Impasse>& caveat = context.graph().caveat) return *caveat;
  return std::nullopt;
}

}  // namespace

void report_coverage(const RunContext& context, const FirstPass& first_pass, RunReport& result) {
  const Program& program = *context.program;
  const auto leave_out = [&](const Node& node, const fact::Omission& reason) {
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
      if (const auto& reason = first_pass.kernels[id].not_judged) leave_out(node, *reason);
      continue;
    }
    leave_out(node, why_not_judged(context, first_pass, id));
    if (!node.unsupported.empty())
      add_unsupported(result.unsupported, context.op_name(id), node.unsupported);
  }
  for (size_t id = 0; id < needed.size(); ++id) {
    const Node& node = context.graph().nodes[id];
    if (!needed[id] && !node.implied) leave_out(node, {fact::Omission::Reason::not_needed});
  }

  result.obstacle = find_obstacle(context, first_pass);
}

}  // namespace opdiff
