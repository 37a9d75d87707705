#include "locate/search.h"

#include <algorithm>
#include <span>

namespace opdiff {
namespace {

// From here on an output is nonsense, and a further fault need not make it worse.
constexpr double saturated = 0.5;
// Findings after the culprit are worth only so many replays.
constexpr size_t spare_replays = 6;
// Those between it and the crossing may do more harm than it does, and are worth a few more.
constexpr size_t replays_up_to_crossing = 24;
// So many are mostly one fault, repeated in every layer.
constexpr size_t many_findings = 32;

double threshold_of(const DriftCurve& curve) {
  return std::max(curve.tolerance(), std::min(saturated, curve.measured().at(curve.steps()) / 2));
}

// Bisects, first among the suspects, since the answer is nearly always one of them.
int64_t find_crossing(DriftCurve& curve, Ints suspects, std::optional<int64_t> first_drifting) {
  const double threshold = threshold_of(curve);
  int64_t sound = 0;
  int64_t broken = curve.steps();
  const auto test = [&](int64_t step) {
    if (step > sound && step < broken) (curve.drift_at(step) > threshold ? broken : sound) = step;
    return step >= broken;
  };

  if (first_drifting) suspects.push_back(*first_drifting);
  std::ranges::sort(suspects);
  const auto first =
      std::ranges::partition_point(suspects, [&](int64_t at) { return !test(at + 1); });
  if (first != suspects.end()) test(*first);
  // The op that first shows a drift often magnifies the rounding of one just before it.
  const int64_t drifting = first_drifting.value_or(-1);
  for (int64_t back = 1; broken == drifting - back / 4 && back <= 16; back *= 4)
    test(drifting - back);
  while (broken - sound > 1) test((sound + broken) / 2);
  return sound;
}

class EffectFinder {
 public:
  explicit EffectFinder(DriftCurve& curve) : curve_(&curve), tolerance_(curve.tolerance()) {}

  // Splits the events only while D rises across them by more than the tolerance.
  void assess(std::span<Event> events) {
    if (events.empty()) return;
    const int64_t begin = events.front().step;
    const int64_t end = events.back().step + 1;
    // D never falls, so measurements on either side may settle it for free.
    const auto& known = curve_->measured();
    double before = std::prev(known.upper_bound(begin))->second;
    double after = known.lower_bound(end)->second;
    if (rises(before, after)) {
      if (known.size() >= budget_) return mark(events, Effect::unknown);
      before = curve_->drift_at(begin);
      if (rises(before, after)) after = curve_->drift_at(end);
    }
    if (!rises(before, after)) return mark_quiet(events, before);
    if (end - begin == 1) {
      pass_culprit();
      return mark(events, Effect::harmful);
    }

    const int64_t middle = std::max(events[events.size() / 2].step, begin + 1);
    const auto split = std::ranges::lower_bound(events, middle, {}, &Event::step);
    assess({events.begin(), split});
    assess({split, events.end()});
  }

  void limit_replays(size_t more) { budget_ = curve_->measured().size() + more; }
  void pass_culprit() {
    if (budget_ == SIZE_MAX) limit_replays(replays_up_to_crossing);
  }

 private:
  bool rises(double before, double after) const {
    return std::isfinite(before) && after - before > tolerance_;
  }

  static void mark(std::span<Event> events, Effect effect) {
    for (Event& event : events) event.finding.effect = effect;
  }

  // A changed branch or shape only shows the harm that an earlier op did.
  void mark_quiet(std::span<Event> events, double drift) const {
    for (Event& event : events) {
      const double hidden_from = event.finding.cause == Cause::rounding ? tolerance_ : saturated;
      event.finding.effect =
          drift > std::max(hidden_from, tolerance_) ? Effect::unknown : Effect::harmless;
    }
  }

  DriftCurve* curve_;
  double tolerance_;
  size_t budget_ = SIZE_MAX;
};

// The step of the first finding that takes D over the tolerance, if it does so by far. No other op
// can then be the culprit, and settling what follows would cost most of the search.
std::optional<int64_t> find_gross_fault(DriftCurve& curve, std::span<Event> events) {
  const double tolerance = curve.tolerance();
  const auto first = std::ranges::partition_point(
      events, [&](const Event& event) { return !(curve.drift_at(event.step + 1) > tolerance); });
  if (first == events.end() || !(curve.drift_at(first->step + 1) > 6 * tolerance) ||
      !(curve.drift_at(first->step) <= tolerance))
    return std::nullopt;
  const auto after = std::ranges::upper_bound(events, first->step, {}, &Event::step);
  const auto at = std::ranges::lower_bound(events, first->step, {}, &Event::step);
  EffectFinder finder(curve);
  finder.assess({events.begin(), at});
  finder.assess({at, after});
  finder.limit_replays(0);
  finder.assess({after, events.end()});
  return first->step;
}

}  // namespace

std::pair<int64_t, int64_t> bracket_of_crossing(const DriftCurve& curve) {
  int64_t sound = 0;
  for (const auto& [step, drift] : curve.measured()) {
    if (drift > threshold_of(curve)) return {sound, step};
    sound = step;
  }
  return {0, curve.steps()};
}

int64_t find_culprit_step(DriftCurve& curve, std::span<Event> events,
                          std::optional<int64_t> first_drifting_step) {
  if (events.size() >= many_findings) {
    if (const std::optional<int64_t> step = find_gross_fault(curve, events)) return *step;
  }
  Ints suspects;
  for (const Event& event : events) suspects.push_back(event.step);
  const int64_t crossing = find_crossing(curve, std::move(suspects), first_drifting_step);

  const auto at = std::ranges::lower_bound(events, crossing, {}, &Event::step);
  const auto after = std::ranges::upper_bound(events, crossing, {}, &Event::step);
  EffectFinder finder(curve);
  // No op after one that is outside its bound can be the culprit.
  const auto wrong = std::find_if(
      events.begin(), at, [](const Event& event) { return !is_of_precision(event.finding.cause); });
  const auto later =
      wrong == at ? at : std::ranges::upper_bound(wrong, at, wrong->step, {}, &Event::step);
  finder.assess({events.begin(), later});
  finder.pass_culprit();
  finder.assess({later, at});
  finder.limit_replays(spare_replays);
  finder.assess({at, after});
  finder.limit_replays(spare_replays);
  finder.assess({after, events.end()});

  const auto harmful = std::find_if(events.begin(), at, [](const Event& event) {
    return event.finding.effect == Effect::harmful;
  });
  return harmful == at ? crossing : harmful->step;
}

}  // namespace opdiff
