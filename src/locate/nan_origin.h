#pragma once

#include "compare/first_pass.h"

namespace opdiff {

// For a reference with NaN in an output: the first op, or the input, whose NaN gets that far.
CulpritSite find_nan_origin(const RunContext& context, const FirstPass& first_pass);

}  // namespace opdiff
