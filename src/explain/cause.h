#pragma once

#include "locate/replayer.h"

namespace opdiff {

// Finds out by experiment why the target's step harms the outputs.
CulpritSite explain_step(const RunContext& context, const FirstPass& first_pass, Replayer& replayer,
                         int64_t step);

}  // namespace opdiff
