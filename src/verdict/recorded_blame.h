#pragma once

#include "verdict/survey.h"

namespace opdiff {

// Adds what is peculiar to a recording: the span that the culprit ends, and whether its drift is
// more than the stated precision explains.
void refine_recorded_blame(const Experiment& experiment, const Survey& survey,
                           const Recording& recording, Blame& blame, Result& result);

}  // namespace opdiff
