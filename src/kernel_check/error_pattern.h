#pragma once

// What the wrong elements of a result have in common.

#include <string>

#include "kernel_check/bound_errors.h"

namespace opdiff {

// How many are wrong, where, and by how much. A product's last two axes are its matrices.
std::string describe_errors(const BoundedResult& bounded, const BoundErrors& errors,
                            bool is_matrix_product);

// Empty unless the result holds the right values with the axes in another order.
std::string describe_permutation(const BoundedResult& bounded);

}  // namespace opdiff
