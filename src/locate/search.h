#pragma once

#include <span>
#include "compare/first_pass.h"
#include "locate/drift_curve.h"
namespace opdiff {

// For a run whose outputs drift by more than the tolerance. Gives each of the events
// its effect, and returns the culprit's step: the first with a harmful finding, or else the one at
// which D passes the tolerance and the lesser of 0.5 and half its final value.
int64_t find_culprit_step(DriftCurve& curve, std::span<Event> events,
                          std::optional<int64_t> first_drifting_step);

// What the points measured so far show: D passes that threshold in this range of steps.
std::pair<int64_t, int64_t> bracket_of_crossing(const DriftCurve& curve);

}  // namespace opdiff
