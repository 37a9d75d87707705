#pragma once

// An output may count only where an input is not zero: padded positions hold nothing of meaning.

#include "tensor/tensor.h"

namespace opdiff {

// The rows of x at which the mask is not zero; absent if its shape does not fit.
// docs/reference/inputs.md tells which axes go together.
Tensor where_counted(const Tensor& x, const Array& mask);

}  // namespace opdiff
