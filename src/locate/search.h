#pragma once

#include "locate/replayer.h"

namespace opdiff {

// For a run whose outputs drift by more than the tolerance. Gives each of the first pass's events
// its effect, and returns the culprit's step: the first with a harmful finding, or else the one at
// which D passes the tolerance and the lesser of 0.5 and half its final value.
int64_t find_culprit_step(FirstPass& first_pass, Replayer& replayer);

}  // namespace opdiff
