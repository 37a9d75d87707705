#pragma once

#include <optional>
#include <set>

#include "explain/cause.h"

namespace opdiff {

// Tries a few likely changes to the policy, each by a run of the target, and gives the first with
// which it agrees. `tolerance` is the user's, if any.
Cure find_cure(const RunContext& context, const FirstPass& first_pass, const CulpritSite& site,
               const Policy& policy, std::optional<double> tolerance);

// The ops from a culprit to the one that magnifies its rounding, with their neighbours.
std::set<NodeId> ops_around_rounding(const RunContext& context, const FirstPass& first_pass,
                                     const CulpritSite& site);

}  // namespace opdiff
