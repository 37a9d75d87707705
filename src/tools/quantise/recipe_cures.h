#pragma once

// Tries other scales and formats in place of a recipe that diverges.

#include "tools/quantise/quantised_trials.h"

namespace opdiff {

struct RecipeTrial {
  TriedCure::Kind kind;
  OptionChange change;
  double drift = 0;  // of the worst sample
  bool works = false;
};

// The policy has a recipe. With `is_stand_in` that only resembles a file's own quantisers, and is
// itself worth a trial. `tolerance` is the user's, if there is one.
std::vector<RecipeTrial> try_other_recipes(QuantisedTrials& trials, const Policy& policy,
                                           bool is_stand_in, std::optional<double> tolerance);

}  // namespace opdiff
