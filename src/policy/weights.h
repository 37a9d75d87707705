#pragma once

// Finds the products that a recipe quantises.

#include <map>
#include <vector>

#include "graph/program.h"

namespace opdiff {

// For each value, whether it is the same for all inputs: a constant, a variable, or what ops make
// of those alone.
std::vector<bool> constant_values(const Program& program);

// The products that multiply something by a constant weight, each with the inputs that are weights.
// Those that the file has quantised already are left out.
std::map<NodeId, std::vector<size_t>> products_with_weights(const Program& program);

}  // namespace opdiff
