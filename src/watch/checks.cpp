// What a watch makes of the verdicts on its checked steps.

#include <algorithm>
#include <cmath>

#include "core/shape.h"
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

double size_of_output(const OutputReport& output) {
  return output.tensor.reference.value_or(Statistics()).magnitude();
}

// Training drives a loss and its gradients toward zero, and a gradient of a few elements passes
// through it. Their relative error then grows without end, while the error itself does not.
bool has_only_shrunk(const RunReport& check, const std::map<std::string, double>& peaks) {
  constexpr int64_t few_elements = 16;
  double largest_gradient = 0;
  for (const OutputReport& output : check.outputs) {
    if (output.is_gradient) largest_gradient = std::max(largest_gradient, size_of_output(output));
  }
  return std::ranges::all_of(check.outputs, [&](const OutputReport& output) {
    if (output.is_sound()) return true;
    const TensorReport& tensor = output.tensor;
    const bool is_small = element_count(tensor.shape) < few_elements;
    // A loss whose terms cancel, as a policy gradient's do, matters only by its gradients.
    if (!output.is_gradient && tensor.shape.empty() && largest_gradient > 0)
      return std::isfinite(tensor.drift);
    const double usual =
        std::max(peaks.at(tensor.name), output.is_gradient && is_small ? largest_gradient : 0);
    return tensor.drift * size_of_output(output) <= output.tolerance * usual;
  });
}

}  // namespace

void Watcher::take_check(RunReport check, const Site& site, bool is_allowed) {
  checked_ops_ += std::ranges::count_if(
      check.ops, [](const OpReport& op) { return op.bound_ratio.has_value(); });
  for (const OutputReport& output : check.outputs) {
    peaks_[output.tensor.name] = std::max(peaks_[output.tensor.name], size_of_output(output));
  }
  if (!check.culprit) return;
  const Cause cause = cause_in_watch(check.culprit->cause);
  if (culprit_ && (culprit_->check || !is_of_code(cause))) return;
  const std::shared_ptr<Finding> finding = finding_at(site, Event::checked, cause, is_allowed);
  const bool is_of_digits = cause == Cause::rounding || cause == Cause::cancellation;
  if (is_of_digits && has_only_shrunk(check, peaks_)) return;
  finding->effect = Effect::harmful;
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
