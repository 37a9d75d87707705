#pragma once

// How one tensor lies against its bound.

#include "core/thread_pool.h"
#include "tensor/bounding.h"

namespace opdiff {

// A result, what it should be, and how far from that it may lie. The arrays have one type.
struct BoundedResult {
  Array got;
  Array expected;
  Array radii;
  double negligible = 1e-30;  // a radius below this is no wide one, however small the results are
};

// `expected` is a tensor of `bounds`.
BoundedResult bound_result(BoundingBackend& bounds, const Tensor& expected, const Tensor& got);

// Above 1 is outside. An infinite operand may give NaN for an infinity.
template <class T>
double error_over_bound(T got, T expected, T radius) {
  if (got == expected || radius >= std::numeric_limits<T>::max()) return 0;
  constexpr double outside = std::numeric_limits<double>::infinity();
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(expected)) return std::isnan(got) ? 0 : outside;
    const auto may_overflow = [&](Format format) {
      const double largest = traits(format).largest;
      return is_near_lowest(expected, largest) && radius - expected > largest;
    };
    if (got == -outside && (may_overflow(Format::fp16) || may_overflow(Format::bf16))) return 0;
    // Even an op that only moves values may flush them to zero.
    const double reach = radius + std::numeric_limits<float>::min();
    return std::isfinite(got) ? std::abs(got - expected) / reach : outside;
  } else {
    // Integers are subtracted before they become doubles, which have fewer digits.
    const auto error = static_cast<double>(std::abs(static_cast<long double>(got) - expected));
    return radius > 0 ? error / static_cast<double>(radius) : outside;
  }
}

struct BoundErrors {
  double ratio = 0;      // the worst error over its bound; above 1 is outside
  double runner_up = 0;  // the next worst
  int64_t size = 0;
  int64_t unbounded = 0;  // results whose radius exceeds the largest result
  int64_t inexact = 0;
  int64_t disturbed = 0;  // further off than FP32 usually is
  int64_t outside = 0;
  int64_t nan = 0;  // of those outside
  int64_t worst = 0;
  double got = 0;  // at the worst
  double expected = 0;
  double radius = 0;
  // In the 2-norm, over the finite elements.
  double relative_error = 0;
  double relative_radius = 0;
  Shape shape;
};

BoundErrors measure_errors(ThreadPool& threads, const BoundedResult& bounded);

inline BoundErrors errors_against_bound(ThreadPool& threads, BoundingBackend& bounds,
                                        const Tensor& expected, const Tensor& got) {
  return measure_errors(threads, bound_result(bounds, expected, got));
}

}  // namespace opdiff
