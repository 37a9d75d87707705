#pragma once

#include "tensor/tensor.h"

namespace opdiff {

// An x86 CPU without VNNI adds each two neighbouring products of uint8 and int8 codes in 16 bits,
// which saturate. Gives what that adds to `matmul(a, b)`, in FP64.
Tensor pair_saturation(const Tensor& a, const Tensor& b);

}  // namespace opdiff
