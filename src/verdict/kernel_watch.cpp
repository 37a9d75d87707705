#include "verdict/kernel_watch.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "verdict/audit.h"

namespace opdiff {
namespace {

// Empty if they are the same. NaNs may differ in payload.
std::string difference(const Tensors& first, const Tensors& again) {
  for (size_t index = 0; index < first.size(); ++index) {
    if (!first[index]) continue;
    const Array a = first[index].download();
    const Array b = again[index].download();
    if (a.shape != b.shape)
      return fmt::format("the shape is {}, not {}", to_string(b.shape), to_string(a.shape));
    if (a.bytes() == 0 || std::memcmp(a.data.get(), b.data.get(), a.bytes()) == 0) continue;
    const auto [differing, largest] = changes_between(a, b);
    if (differing == 0) continue;
    return fmt::format("{} of {} changed, by up to {}", differing, counted(a.size(), "result"),
                       number(largest));
  }
  return {};
}

Violation look_up(const Audit& audit, NodeId id, KernelRecord& record) {
  record.not_judged = audit.not_judged[id];
  if (!audit.checks.contains(id)) return {};
  const BoundCheck& check = audit.checks.at(id);
  record.bound_ratio = check.ratio;
  record.warning = audit.convicts(id) || check.violation.empty() ? check.warning : check.violation;
  return {check.cause, audit.convicts(id) ? check.violation : "", check.closeups};
}

}  // namespace

Violation watch_kernel(const Experiment& experiment, const Machine& machine, Step& step,
                       KernelRecord& record) {
  if (experiment.audit != nullptr) {
    const bool ends = machine.phase() != Machine::Phase::steer;
    return ends ? look_up(*experiment.audit, machine.next(), record) : Violation();
  }
  if (machine.phase() != Machine::Phase::compute) return {};
  const auto violation_of = [&](const Step& run) {
    if (experiment.bounds == nullptr) return Violation();
    const BoundCheck check = check_bound(experiment, machine, run);
    record.bound_ratio = std::max(record.bound_ratio.value_or(0), check.ratio);
    if (check.too_wide) record.not_judged = too_wide_a_bound;
    if (record.warning.empty()) record.warning = check.warning;
    return Violation{check.cause, check.violation, check.closeups};
  };
  Violation violation = violation_of(step);
  for (int64_t run = 2; run <= experiment.repeats; ++run) {
    Step again = machine.evaluate(experiment.target);
    const std::string changed = difference(step.outputs, again.outputs);
    if (changed.empty()) continue;
    if (record.variation.empty()) record.variation = fmt::format("in run {}, {}", run, changed);
    if (!violation.summary.empty()) break;
    violation = violation_of(again);
    if (!violation.summary.empty()) step = std::move(again);
  }
  return violation;
}

}  // namespace opdiff
