#pragma once

#include "compare/original.h"

namespace opdiff {

// Pairs the results of a converted graph with the original's by name, and compares the constants.
// The caller adds the outputs. Both graphs must outlive the answer.
Counterparts find_counterparts(const Graph& original, const Graph& converted);

}  // namespace opdiff
