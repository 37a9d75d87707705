#pragma once

// What each element type can hold, and how far its values may drift.

#include "number/format.h"

namespace opdiff::watch {

inline double largest_of(DType type) {
  return is_float(type) ? traits(format_of(type)).largest : std::numeric_limits<double>::max();
}

inline double roundoff_of(DType type) {
  return is_float(type) ? traits(format_of(type)).unit_roundoff() : 0;
}

inline double rounded_to(DType type, double x) {
  return is_float(type) && type != DType::f64 ? Rounder<double>({format_of(type)})(x) : x;
}

inline double tolerance_of(DType type) {
  if (type == DType::bf16) return 1e-1;
  return type == DType::f16 ? 2e-2 : 1e-3;
}

// The optimiser's state is made of gradients, which may drift that many times as far.
constexpr double gradient_allowance = 5;
constexpr double update_tolerance = 0.5;

// At or below it, a value may be a mask's constant: FP16 holds nothing much lower.
constexpr double mask_level = -6e4;

}  // namespace opdiff::watch
