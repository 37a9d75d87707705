#pragma once

// One pass over a program's tensor, where it lies.

#include <algorithm>
#include <span>

#include "opdiff/number.h"
#include "opdiff/run_report.h"

namespace opdiff::watch {

// Floats in the host's memory. Strides count elements.
struct TensorView {
  const void* data = nullptr;
  DType dtype = DType::f32;
  std::span<const int64_t> shape;
  std::span<const int64_t> strides;
};

// The ends are those of the finite elements, and zero if there are none.
struct Range {
  double low = 0;
  double high = 0;
  bool has_nan = false;
  bool has_inf = false;

  bool is_finite() const { return !has_nan && !has_inf; }
  double magnitude() const { return std::max(-low, high); }
};

// As fast as memory can be read, since every result of a program goes through it.
Range scan(const TensorView& tensor);

struct NonFiniteCounts {
  int64_t nan = 0;
  int64_t inf = 0;
};

NonFiniteCounts count_non_finite(const TensorView& tensor);

Range united(const Range& a, const Range& b);

Statistics summarise(const TensorView& tensor);
Statistics summarise(std::span<const double> values);

}  // namespace opdiff::watch
