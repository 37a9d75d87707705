#pragma once

// What the wrong elements of a result have in common.

#include <string>

#include "kernel_check/bound_errors.h"
#include "opdiff/facts/evidence.h"

namespace opdiff {

// How many are wrong, where, and by how much. A product's last two axes are its matrices.
fact::Evidence find_error_pattern(const BoundedResult& bounded, const BoundErrors& errors,
                                  bool is_matrix_product, std::optional<fact::LowerPrecision> fits);

// None unless the result holds the right values with the axes in another order.
std::optional<fact::Permutation> find_permutation(const BoundedResult& bounded);

}  // namespace opdiff
