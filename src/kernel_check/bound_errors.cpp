#include "kernel_check/bound_errors.h"

#include <algorithm>
#include <cmath>

#include "core/vectorised.h"
#include "tensor/primitives.h"

namespace opdiff {
namespace {

constexpr int64_t part_size = 65536;
constexpr int64_t block_length = 256;
constexpr double beyond_fp32 = 1e-5;
// In a norm, a mask's constant would drown all else.
constexpr double mask_from = -1e9;

double relative(double squares, double norm) {
  return std::sqrt(norm > 0 ? squares / norm : squares);
}

// Of one stretch of the elements.
struct PartErrors {
  BoundErrors errors;
  double squares = 0;
  double radii = 0;
  double norm = 0;
  double largest = 0;

  // Of equal ratios the earlier is the worst.
  void add(const PartErrors& later) {
    const BoundErrors& other = later.errors;
    errors.inexact += other.inexact;
    errors.outside += other.outside;
    errors.nan += other.nan;
    errors.disturbed += other.disturbed;
    if (other.ratio > errors.ratio) errors.worst = other.worst;
    errors.runner_up =
        std::max({errors.runner_up, other.runner_up, std::min(errors.ratio, other.ratio)});
    errors.ratio = std::max(errors.ratio, other.ratio);
    squares += later.squares;
    radii += later.radii;
    norm += later.norm;
    largest = std::max(largest, later.largest);
  }
};

template <class T>
const T* elements_of(const Array& x) {
  return reinterpret_cast<const T*>(x.data.get());
}

template <class T>
PartErrors measure_part(const BoundedResult& bounded, int64_t begin, int64_t end) {
  const T* x = elements_of<T>(bounded.got);
  const T* y = elements_of<T>(bounded.expected);
  const T* radius = elements_of<T>(bounded.radii);
  BoundErrors errors;
  double squares = 0;
  double radii = 0;
  double norm = 0;
  double largest = 0;
  for (int64_t at = begin; at < end; ++at) {
    const double ratio = error_over_bound(x[at], y[at], radius[at]);
    errors.inexact += ratio > 0 ? 1 : 0;
    errors.outside += ratio > 1 ? 1 : 0;
    errors.nan += ratio > 1 && scalar::is_nan(x[at]) ? 1 : 0;
    if (ratio > errors.ratio) errors.worst = at;
    errors.runner_up = std::max(errors.runner_up, std::min(errors.ratio, ratio));
    errors.ratio = std::max(errors.ratio, ratio);
    const auto right = static_cast<double>(y[at]);
    const double difference = static_cast<double>(x[at]) - right;
    if (!std::isfinite(right)) continue;
    largest = std::max(largest, std::abs(right));
    if (right <= mask_from && static_cast<double>(x[at]) <= -6e4) continue;
    radii += static_cast<double>(radius[at]) * static_cast<double>(radius[at]);
    norm += right * right;
    if (!std::isfinite(difference)) continue;
    squares += difference * difference;
    errors.disturbed += std::abs(difference) > beyond_fp32 * std::abs(right) ? 1 : 0;
  }
  return {errors, squares, radii, norm, largest};
}

// Right only if all are finite, inside their bounds and far from a mask's constant; else empty.
OPDIFF_VECTORISED std::optional<PartErrors> measure_quickly(const double* x, const double* y,
                                                            const double* radius, int64_t size) {
  constexpr double least_reach = std::numeric_limits<float>::min();
  double top = 0;
  double largest = 0;
  double squares = 0;
  double radii = 0;
  double norm = 0;
  int64_t inexact = 0;
  int64_t disturbed = 0;
#pragma omp simd reduction(max : top, largest) \
    reduction(+ : squares, radii, norm, inexact, disturbed)
  for (int64_t at = 0; at < size; ++at) {
    const double error = std::abs(x[at] - y[at]);
    const double right = std::abs(y[at]);
    const double ratio = error / (radius[at] + least_reach);
    top = ratio > top ? ratio : top;
    largest = right > largest ? right : largest;
    squares += error * error;
    radii += radius[at] * radius[at];
    norm += right * right;
    inexact += ratio > 0 ? 1 : 0;
    disturbed += error > beyond_fp32 * right ? 1 : 0;
  }
  if (!std::isfinite(squares + radii) || top > 1 || largest >= -mask_from) return std::nullopt;
  return PartErrors{
      {.ratio = top, .inexact = inexact, .disturbed = disturbed}, squares, radii, norm, largest};
}

// Only a block that may hold one of the two worst elements needs a close look.
template <class T>
PartErrors measure_blocks(const BoundedResult& bounded, int64_t begin, int64_t end) {
  PartErrors total;
  for (int64_t at = begin; at < end; at += block_length) {
    const int64_t size = std::min(block_length, end - at);
    std::optional<PartErrors> quick;
    if constexpr (std::is_same_v<T, double>) {
      quick =
          measure_quickly(elements_of<T>(bounded.got) + at, elements_of<T>(bounded.expected) + at,
                          elements_of<T>(bounded.radii) + at, size);
    }
    const bool is_plain = quick && quick->errors.ratio <= total.errors.runner_up;
    total.add(is_plain ? *quick : measure_part<T>(bounded, at, at + size));
  }
  return total;
}

template <class T>
void measure(ThreadPool& threads, const BoundedResult& bounded, BoundErrors& errors) {
  std::vector<PartErrors> parts(ceil_div(errors.size, part_size));
  threads.split(errors.size, part_size, [&](int64_t begin, int64_t end) {
    parts[begin / part_size] = measure_blocks<T>(bounded, begin, end);
  });
  PartErrors total{errors};
  for (const PartErrors& part : parts) total.add(part);
  errors = total.errors;
  errors.relative_error = relative(total.squares, total.norm);
  errors.relative_radius = relative(total.radii, total.norm);
  const T* radius = elements_of<T>(bounded.radii);
  std::atomic<int64_t> unbounded = 0;
  threads.split(errors.size, part_size, [&](int64_t begin, int64_t end) {
    const double widest = std::max(total.largest, bounded.negligible);
    unbounded += std::count_if(radius + begin, radius + end, [&](T reach) {
      return reach == std::numeric_limits<T>::max() || static_cast<double>(reach) > widest;
    });
  });
  errors.unbounded = unbounded;
}

// Runtimes differ in whether they hand NaN on: some take the maximum of the other values.
void allow_anything_for_nan(BoundedResult& bounded) {
  if (bounded.expected.dtype != DType::f64) return;
  const std::span right(reinterpret_cast<const double*>(bounded.expected.data.get()),
                        bounded.expected.size());
  if (std::ranges::none_of(right, [](double x) { return std::isnan(x); })) return;
  bounded.radii = generate_array(DType::f64, bounded.radii.shape, [&](int64_t at) {
    return std::isnan(right[at]) ? std::numeric_limits<double>::infinity()
                                 : bounded.radii.at<double>(at);
  });
}

}  // namespace

BoundedResult bound_result(BoundingBackend& bounds, const Tensor& expected, const Tensor& got) {
  BoundedResult bounded{aligned(dense(cast(moved_to(bounds, got), expected.dtype()))).download(),
                        expected.download(), bounds.radii(expected)};
  if (bounds.rounding_is_optional()) allow_anything_for_nan(bounded);
  return bounded;
}

BoundErrors measure_errors(ThreadPool& threads, const BoundedResult& bounded) {
  BoundErrors errors{.size = bounded.expected.size(), .shape = bounded.expected.shape};
  if (bounded.got.shape != errors.shape) errors.ratio = std::numeric_limits<double>::infinity();
  if (bounded.got.shape != errors.shape || errors.size == 0) return errors;
  visit_arithmetic(bounded.expected.dtype,
                   [&]<class T>(T) { measure<T>(threads, bounded, errors); });
  errors.got = bounded.got.at<double>(errors.worst);
  errors.expected = bounded.expected.at<double>(errors.worst);
  errors.radius = bounded.radii.at<double>(errors.worst);
  return errors;
}

}  // namespace opdiff
