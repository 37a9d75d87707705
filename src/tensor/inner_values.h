#pragma once

// The roundings that a real 16-bit kernel makes inside an op. See Arithmetic::inner.

#include <functional>

#include "tensor/tensor.h"

namespace opdiff {

// Whether the kernel that the running op follows holds this kind of value in 16 bits.
inline bool holds_narrow(const Backend& backend, InnerValues kind) {
  return backend.arithmetic().inner == kind;
}

// Rounded if it does.
Tensor kernel_value(InnerValues kind, const Tensor& x);

// Whether each step of a formula is rounded to 16 bits or, for a bound, may be.
bool has_narrow_steps(const Backend& backend);

// For steps that even such a kernel takes in FP32, as it does for coordinates.
Tensor in_wide_steps(Backend& backend, const std::function<Tensor()>& steps);

// The running sum along the middle axis of [outer, n, inner], rounded after each term. Absent if
// the kernel does not add so.
Tensor narrow_running_sum(const Tensor& lines);

// As `scatter_rows` with a sum, rounded after each update. Absent if the kernel does not add so.
Tensor narrow_scattered_sum(const Tensor& x, IntSpan indices, const Tensor& updates);

}  // namespace opdiff
