#pragma once

#include "number/format.h"

namespace opdiff {

// How far an output may drift, by the narrowest format in use.
constexpr double default_tolerance(Format narrowest) {
  if (narrowest == Format::bf16) return 1e-1;
  return narrowest < Format::fp32 ? 2e-2 : 1e-3;
}

// A ReLU or a max-pool that flips moves a gradient by about 2%.
constexpr double default_gradient_allowance = 5;

// Ordinary mixed-precision training moves some gradients by a quarter, with no one op at fault.
constexpr double most_spread_rounding = 0.5;

}  // namespace opdiff
