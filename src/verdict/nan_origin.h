#pragma once

#include "verdict/cause.h"

namespace opdiff {

// For a reference with NaN in an output: the first op, or the input, whose NaN gets that far.
Blame find_nan_origin(const Experiment& experiment, const Survey& survey);

}  // namespace opdiff
