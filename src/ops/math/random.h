#pragma once

#include "tensor/tensor.h"

namespace opdiff::ops {

// Uniform is from 0 to just under 1. The truncated normal stays within two deviations.
enum class Distribution : uint8_t { uniform, normal, truncated_normal };

// A function of the key alone, and exact in FP32, so that every backend gets the same.
Tensor random_numbers(Backend& backend, const Shape& shape, Distribution distribution,
                      uint64_t key);

}  // namespace opdiff::ops
