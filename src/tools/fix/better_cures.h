#pragma once

#include "tools/fix/trials.h"

namespace opdiff {

// Changes to the model, or to its format, that would spare some of the ops that are kept.
std::vector<fact::BetterCure> better_cures(Trials& trials, const NodeSet& kept,
                                           const Policy& policy);

}  // namespace opdiff
