#pragma once

#include "verdict/replayer.h"

namespace opdiff {

// Finds out by experiment why the target's step harms the outputs.
Blame explain_step(const Experiment& experiment, const Survey& survey, Replayer& replayer,
                   int64_t step);

}  // namespace opdiff
