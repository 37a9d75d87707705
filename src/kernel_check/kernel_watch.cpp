#include "kernel_check/kernel_watch.h"

#include <algorithm>
#include <cmath>

#include "kernel_check/real_kernels.h"
#include "kernel_check/recording_check.h"

namespace opdiff {
namespace {

// None if they are the same. NaNs may differ in payload.
std::optional<fact::ChangedRepeat> difference(const Tensors& first, const Tensors& again,
                                              int64_t run) {
  for (size_t index = 0; index < first.size(); ++index) {
    if (!first[index]) continue;
    const Array a = first[index].download();
    const Array b = again[index].download();
    if (a.shape != b.shape) return fact::ChangedRepeat{run, b.shape, a.shape};
    if (a.bytes() == 0 || std::memcmp(a.data.get(), b.data.get(), a.bytes()) == 0) continue;
    const auto [differing, largest] = changes_between(a, b);
    if (differing == 0) continue;
    return fact::ChangedRepeat{run, b.shape, a.shape, differing, largest};
  }
  return {};
}

Violation look_up(const RecordingCheck& recording_check, NodeId id, KernelRecord& record) {
  record.not_judged = recording_check.not_judged[id];
  if (!recording_check.checks.contains(id)) return {};
  const BoundCheck& check = recording_check.checks.at(id);
  record.bound_ratio = check.ratio;
  record.warning = check.warning;
  if (recording_check.convicts(id))
    return {check.cause, check.violation, check.closeups, check.output};
  if (check.violation) record.warning = *check.violation;
  return {};
}

}  // namespace

Violation watch_kernel(const RunContext& context, const Interpreter& interpreter,
                       OpResult& op_result, KernelRecord& record) {
  if (context.recording_check != nullptr) {
    const bool ends = interpreter.phase() != Interpreter::Phase::steer;
    return ends ? look_up(*context.recording_check, interpreter.next(), record) : Violation();
  }
  if (interpreter.phase() != Interpreter::Phase::compute) return {};
  if (context.tries_real_kernels) try_real_kernels(context, interpreter, op_result, record);
  const auto violation_of = [&](const OpResult& run) {
    if (context.bounds == nullptr) return Violation();
    // Inside a larger op, a value that is a hair off may get another code.
    if (context.target.numerics(interpreter.next()).quantised &&
        !context.node(interpreter.next()).is_one_of({OpKind::matmul, OpKind::convolution})) {
      record.not_judged = {fact::Omission::Reason::wide_bound};
      return Violation();
    }
    const BoundCheck check = check_bound(context, interpreter, run);
    record.bound_ratio = std::max(record.bound_ratio.value_or(0), check.ratio);
    if (check.too_wide) record.not_judged = {fact::Omission::Reason::wide_bound};
    if (!record.warning) record.warning = check.warning;
    return Violation{check.cause, check.violation, check.closeups, check.output};
  };
  Violation violation = violation_of(op_result);
  for (int64_t run = 2; run <= context.repeats; ++run) {
    OpResult again = interpreter.evaluate(context.target);
    const auto changed = difference(op_result.outputs, again.outputs, run);
    if (!changed) continue;
    if (!record.variation) record.variation = *changed;
    if (violation.evidence) break;
    violation = violation_of(again);
    if (violation.evidence) op_result = std::move(again);
  }
  return violation;
}

}  // namespace opdiff
