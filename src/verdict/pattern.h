#pragma once

// What the wrong elements of a result have in common.

#include <string>

#include "verdict/fit.h"

namespace opdiff {

// How many are wrong, where, and by how much. A product's last two axes are its matrices.
std::string describe_misfit(const Evidence& evidence, const Fit& fit, bool is_matrix_product);

// Empty unless the result holds the right values with the axes in another order.
std::string describe_permutation(const Evidence& evidence);

}  // namespace opdiff
