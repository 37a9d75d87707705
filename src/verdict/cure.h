#pragma once

#include <optional>

#include "verdict/cause.h"

namespace opdiff {

// Tries a few likely changes to the policy, each by a run of the target, and gives the first with
// which it agrees. `tolerance` is the user's, if any.
Cure find_cure(const Experiment& experiment, const Survey& survey, const Blame& blame,
               const Policy& policy, std::optional<double> tolerance);

}  // namespace opdiff
