#pragma once

#include "compare/first_pass.h"

namespace opdiff {

// Adds what is peculiar to a recording: the span that the culprit ends, and whether its drift is
// more than the stated precision explains.
void refine_recorded_culprit(const RunContext& context, FirstPass& first_pass,
                             const Recording& recording, CulpritSite& site, RunReport& result);

}  // namespace opdiff
