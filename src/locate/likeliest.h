#pragma once

#include "compare/first_pass.h"

namespace opdiff {

// The best culprit that needs no further run, for a search that was cut short. It lies among the
// target's steps from `sound` on, and before `broken`.
CulpritSite likeliest_culprit(const RunContext& context, const FirstPass& first_pass, int64_t sound,
                              int64_t broken);

}  // namespace opdiff
