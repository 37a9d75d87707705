#pragma once

#include <optional>

#include "explain/cause.h"

namespace opdiff {

// Tries a few likely changes to the policy, each by a run of the target, and gives the first with
// which it agrees. `tolerance` is the user's, if any.
Cure find_cure(const RunContext& context, const FirstPass& first_pass, const CulpritSite& site,
               const Policy& policy, std::optional<double> tolerance);

}  // namespace opdiff
