#pragma once

#include "verdict/original.h"

namespace opdiff {

// Finds the op at which the converted graph, even in FP64, leaves its original. The survey has been
// amended. `drift` is how far its outputs are from the original's, against `tolerance`.
Blame blame_conversion(const Experiment& experiment, const Survey& survey, const Original& original,
                       double drift, double tolerance);

}  // namespace opdiff
