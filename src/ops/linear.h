#pragma once

#include <span>
#include <string_view>

#include "backend/tensor.h"

namespace opdiff::ops {

// Swaps the last two axes.
Tensor transposed(const Tensor& x);

// NumPy's matmul: either operand may be a vector.
Tensor matrix_product(const Tensor& a, const Tensor& b);

Tensor einsum(std::string_view equation, std::span<const Tensor> operands);

}  // namespace opdiff::ops
