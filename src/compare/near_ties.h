#pragma once

// An index that flips between two nearly equal values is no failure, nor is what follows from it
// by integer ops alone, such as a label that is looked up.

#include <map>

#include "observe/run_context.h"

namespace opdiff {

// Keeps the values that `without_near_ties` will need.
void pin_rankings(Program& program);

// The candidate's integer values as they would be had its near ties fallen as the reference's did.
// Values that this would not change are left out. Both interpreters are done.
std::map<ValueId, Tensor> without_near_ties(const RunContext& context, const Interpreter& reference,
                                            const Interpreter& candidate);

}  // namespace opdiff
