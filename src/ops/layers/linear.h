#pragma once

#include <span>
#include <string_view>

#include "tensor/tensor.h"

namespace opdiff::ops {

// Swaps the last two axes.
Tensor transposed(const Tensor& x);

// NumPy's matmul: either operand may be a vector.
Tensor matrix_product(const Tensor& a, const Tensor& b);

Tensor einsum(std::string_view equation, std::span<const Tensor> operands);

// Row m of x by each of the matrices that row m of `choices` picks: [rows, choices, columns].
Tensor grouped_product(const Tensor& x, const Tensor& matrices, const Tensor& choices);

// Of the last two axes.
Tensor determinant(const Tensor& x);

}  // namespace opdiff::ops
