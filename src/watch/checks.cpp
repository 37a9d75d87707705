// What a watch makes of the verdicts on its checked steps.

#include <algorithm>

#include "watch/watcher.h"

namespace opdiff::watch {
namespace {

Cause cause_in_watch(opdiff::Cause cause) {
  switch (cause) {
    case opdiff::Cause::overflow: return Cause::overflow;
    case opdiff::Cause::underflow: return Cause::underflow;
    case opdiff::Cause::cancellation: return Cause::cancellation;
    case opdiff::Cause::wrong_result: return Cause::wrong_result;
    case opdiff::Cause::layout: return Cause::layout;
    case opdiff::Cause::invalid: return Cause::invalid;
    case opdiff::Cause::wrong_gradient: return Cause::wrong_gradient;
    default: return Cause::rounding;
  }
}

bool is_of_code(Cause cause) { return cause >= Cause::wrong_result; }

// The first output that is not sound. Whether it holds inf or NaN decides if the program stops.
Arrival first_unsound(const RunReport& check, int64_t step) {
  const auto output = std::ranges::find_if_not(check.outputs, &OutputReport::is_sound);
  if (output == check.outputs.end()) return {.sink = Sink::tensor, .step = step};
  const TensorReport& tensor = output->tensor;
  return {
      Sink::tensor, tensor.name,      step, tensor.target.value_or(Statistics()), tensor.reference,
      tensor.drift, output->tolerance};
}

}  // namespace

void Watcher::take_check(RunReport check, const Site& site, bool is_allowed) {
  checked_ops_ += std::ranges::count_if(
      check.ops, [](const OpReport& op) { return op.bound_ratio.has_value(); });
  if (!check.culprit) return;
  const Cause cause = cause_in_watch(check.culprit->cause);
  if (culprit_ && (culprit_->check || !is_of_code(cause))) return;
  finding_at(site, Event::checked, cause, is_allowed)->effect = Effect::harmful;
  if (is_allowed) return;
  Arrival arrival = culprit_ ? culprit_->arrival : first_unsound(check, site.step);
  culprit_ = Culprit{.suspect = {site, Event::checked, cause},
                     .arrival = std::move(arrival),
                     .check = std::move(check)};
  evidence_.reset();
}

void Watcher::add_surrogate(const Site& site) {
  finding_at(site, Event::surrogate, Cause::wrong_gradient, false);
}

}  // namespace opdiff::watch
