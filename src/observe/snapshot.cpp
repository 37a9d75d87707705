#include "observe/snapshot.h"

#include "observe/closeups.h"
#include "tensor/borrowing.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

constexpr size_t most_shown_elements = 100;

TensorSnapshot tensor_snapshot(const RunContext& context, ValueId id, const Tensor& on_reference,
                               const Tensor& on_target, std::optional<Cause> cause) {
  const auto on_host = [](const Tensor& x) -> std::optional<Array> {
    if (!x || x.list()) return std::nullopt;
    return aligned(widened(x.backend(), x)).download();
  };
  const bool is_given = context.program->given(id) != nullptr;
  const std::optional<Array> reference = on_host(on_reference);
  const std::optional<Array> target =
      on_host(!is_given && is_hole(context, id) ? Tensor() : on_target);
  TensorSnapshot shown{{context.graph().values[id].name}};
  if (reference) shown.reference = lend_array(*reference);
  if (target) shown.target = lend_array(*target);
  ThreadPool& threads = *context.threads;
  if (reference) shown.report.reference = summarise(threads, *reference);
  if (target) shown.report.target = summarise(threads, *target);
  if (!reference || !target) return shown;
  shown.report.drift = compare(threads, *reference, *target).drift;
  // Infinities come first anyway, and the op's inputs may have none.
  const ErrorRule error_rule = error_rule_for(
      cause && cause != Cause::overflow ? *cause : Cause::rounding, *reference, context.tolerance);
  shown.worst = build_closeup(threads, *reference, *target, error_rule, most_shown_elements).worst;
  return shown;
}

}  // namespace

OpSnapshot snapshot_of(const RunContext& context, NodeId id, const OpResult* on_reference,
                       const OpResult* on_target, std::optional<Cause> cause) {
  const auto tensor_snapshots = [&](const ValueIds& ids, Tensors OpResult::* member) {
    std::vector<TensorSnapshot> all;
    for (size_t index = 0; index < ids.size(); ++index) {
      const auto of = [&](const OpResult* op_result) {
        return op_result && index < (op_result->*member).size() ? (op_result->*member)[index]
                                                                : Tensor();
      };
      all.push_back(ids[index] == no_value ? TensorSnapshot()
                                           : tensor_snapshot(context, ids[index], of(on_reference),
                                                             of(on_target), cause));
    }
    return all;
  };
  const Node& node = context.node(id);
  OpSnapshot snapshot{.op = context.op_name(id), .cause = cause};
  if (node.control == Control::none)
    snapshot.inputs = tensor_snapshots(node.inputs, &OpResult::inputs);
  snapshot.results = tensor_snapshots(node.outputs, &OpResult::outputs);
  return snapshot;
}

OpSnapshot snapshot_of_given(const RunContext& context, ValueId id) {
  const Tensor x(*context.reference.backend, *context.program->given(id));
  return {.cause = Cause::invalid, .results = {tensor_snapshot(context, id, x, x, Cause::invalid)}};
}

}  // namespace opdiff
