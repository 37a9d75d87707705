#pragma once

#include "tools/reduce/fewest_ops.h"

namespace opdiff {

// Halves the axes of its inputs and weights for as long as it still fails.
void shrink_tensors(Reproducer& reproducer, const Reproduces& reproduces);

}  // namespace opdiff
