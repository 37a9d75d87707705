#pragma once

#include "verdict/blame.h"

namespace opdiff {

// Runs both sides again, as far as the culprit, and shows its inputs and results. In a recording
// with holes, the inputs are those of its span.
void revisit_culprit(const Experiment& experiment, const Recording* recording, const Blame& blame,
                     const Observer& observer);

}  // namespace opdiff
