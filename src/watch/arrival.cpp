#include "watch/arrival.h"

#include "watch/limits.h"
#include "watch/scan.h"

namespace opdiff::watch {
namespace {

// A cache may be kept or handed on with parts unwritten, and a buffer may hold NaN until its first
// use. Either is at fault once something is computed from it.
bool is_placeholder(const Taint& taint, const SinkValues& values) {
  const Event event = taint.suspect->facts.event;
  if (taint.is_computed) return false;
  const bool is_data = event == Event::written_nan || event == Event::outside_data;
  return (event == Event::unwritten && values.may_be_a_cache) ||
         (is_data && values.sink == Sink::buffer);
}

int64_t harmful_infinities(const Taint& taint, const Deviation& deviation, Sink sink) {
  const Suspect& suspect = taint.suspect->facts;
  const bool may_hold_a_mask = sink == Sink::result || sink == Sink::buffer;
  if (may_hold_a_mask && suspect.event == Event::mask_overflow) return deviation.false_positive_inf;
  const bool is_own = taint.deviation.true_inf > 0 || taint.reference == Reference::unknown;
  const bool is_exact = taint.reference != Reference::unknown &&
                        (suspect.event == Event::received || suspect.cause == Cause::invalid);
  // log(0) is a way to write a mask, but no way to write a loss or to train a weight.
  const bool may_be_meant =
      may_hold_a_mask || (sink == Sink::weight && suspect.site.phase == Phase::forward &&
                          taint.path.size() < 3 && taint.hops < 3);
  const bool is_mask_of_logits = sink == Sink::result && suspect.event == Event::vanished;
  const bool counts = is_own && !(is_exact && may_be_meant) && !is_mask_of_logits;
  return deviation.false_inf + (counts ? deviation.true_inf : 0);
}

double tolerance_at(const Taint& taint, const SinkValues& values) {
  if (values.sink == Sink::weight && !values.before.empty()) return update_tolerance;
  const double tolerance =
      std::max(tolerance_of(values.dtype), tolerance_of(taint.suspect->facts.result.dtype));
  return values.sink == Sink::state ? gradient_allowance * tolerance : tolerance;
}

}  // namespace

std::optional<Arrival> harmful_arrival(const Taint& taint, const SinkValues& values) {
  if (is_placeholder(taint, values)) return std::nullopt;
  const bool has_shadow = !values.shadow.empty();
  const Deviation deviation =
      deviation_of(values.real, has_shadow ? values.shadow : values.real, values.before);
  const bool is_broken = deviation.nan > 0 || taint.reference == Reference::wrong ||
                         harmful_infinities(taint, deviation, values.sink) > 0;
  Arrival arrival{values.sink, values.name, values.step};
  arrival.tolerance = tolerance_at(taint, values);
  arrival.drift = is_broken ? infinite_drift : deviation.drift;
  if (arrival.drift <= arrival.tolerance && values.sink != Sink::replay) return std::nullopt;
  arrival.target = summarise(values.real);
  if (has_shadow) arrival.reference = summarise(values.shadow);
  return arrival;
}

}  // namespace opdiff::watch
