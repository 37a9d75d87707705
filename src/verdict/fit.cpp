#include "verdict/fit.h"

#include <algorithm>
#include <cmath>

#include "backend/primitives.h"
#include "core/vectorised.h"

namespace opdiff {
namespace {

constexpr int64_t part_size = 65536;
constexpr int64_t fit_block = 256;
constexpr double beyond_fp32 = 1e-5;
// In a norm, a mask's constant would drown all else.
constexpr double mask_from = -1e9;

double relative(double squares, double norm) {
  return std::sqrt(norm > 0 ? squares / norm : squares);
}

// Of one stretch of the elements.
struct PartFit {
  Fit fit;
  double errors = 0;
  double radii = 0;
  double norm = 0;
  double largest = 0;

  // Of equal ratios the earlier is the worst.
  void add(const PartFit& later) {
    const Fit& other = later.fit;
    fit.inexact += other.inexact;
    fit.outside += other.outside;
    fit.nan += other.nan;
    fit.disturbed += other.disturbed;
    if (other.ratio > fit.ratio) fit.worst = other.worst;
    fit.runner_up = std::max({fit.runner_up, other.runner_up, std::min(fit.ratio, other.ratio)});
    fit.ratio = std::max(fit.ratio, other.ratio);
    errors += later.errors;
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
PartFit measure_part(const Evidence& evidence, int64_t begin, int64_t end) {
  const T* x = elements_of<T>(evidence.got);
  const T* y = elements_of<T>(evidence.expected);
  const T* radius = elements_of<T>(evidence.radii);
  Fit fit;
  double errors = 0;
  double radii = 0;
  double norm = 0;
  double largest = 0;
  for (int64_t at = begin; at < end; ++at) {
    const double ratio = error_over_bound(x[at], y[at], radius[at]);
    fit.inexact += ratio > 0 ? 1 : 0;
    fit.outside += ratio > 1 ? 1 : 0;
    fit.nan += ratio > 1 && scalar::is_nan(x[at]) ? 1 : 0;
    if (ratio > fit.ratio) fit.worst = at;
    fit.runner_up = std::max(fit.runner_up, std::min(fit.ratio, ratio));
    fit.ratio = std::max(fit.ratio, ratio);
    const auto right = static_cast<double>(y[at]);
    const double difference = static_cast<double>(x[at]) - right;
    if (!std::isfinite(right)) continue;
    largest = std::max(largest, std::abs(right));
    if (right <= mask_from && static_cast<double>(x[at]) <= -6e4) continue;
    radii += static_cast<double>(radius[at]) * static_cast<double>(radius[at]);
    norm += right * right;
    if (!std::isfinite(difference)) continue;
    errors += difference * difference;
    fit.disturbed += std::abs(difference) > beyond_fp32 * std::abs(right) ? 1 : 0;
  }
  return {fit, errors, radii, norm, largest};
}

// Right only if all are finite, inside their bounds and far from a mask's constant; else empty.
OPDIFF_VECTORISED std::optional<PartFit> measure_quickly(const double* x, const double* y,
                                                         const double* radius, int64_t size) {
  constexpr double least_reach = std::numeric_limits<float>::min();
  double top = 0;
  double largest = 0;
  double errors = 0;
  double radii = 0;
  double norm = 0;
  int64_t inexact = 0;
  int64_t disturbed = 0;
#pragma omp simd reduction(max : top, largest) \
    reduction(+ : errors, radii, norm, inexact, disturbed)
  for (int64_t at = 0; at < size; ++at) {
    const double error = std::abs(x[at] - y[at]);
    const double right = std::abs(y[at]);
    const double ratio = error / (radius[at] + least_reach);
    top = ratio > top ? ratio : top;
    largest = right > largest ? right : largest;
    errors += error * error;
    radii += radius[at] * radius[at];
    norm += right * right;
    inexact += ratio > 0 ? 1 : 0;
    disturbed += error > beyond_fp32 * right ? 1 : 0;
  }
  if (!std::isfinite(errors + radii) || top > 1 || largest >= -mask_from) return std::nullopt;
  return PartFit{
      {.ratio = top, .inexact = inexact, .disturbed = disturbed}, errors, radii, norm, largest};
}

// Only a block that may hold one of the two worst elements needs a close look.
template <class T>
PartFit measure_blocks(const Evidence& evidence, int64_t begin, int64_t end) {
  PartFit total;
  for (int64_t at = begin; at < end; at += fit_block) {
    const int64_t size = std::min(fit_block, end - at);
    std::optional<PartFit> quick;
    if constexpr (std::is_same_v<T, double>) {
      quick =
          measure_quickly(elements_of<T>(evidence.got) + at, elements_of<T>(evidence.expected) + at,
                          elements_of<T>(evidence.radii) + at, size);
    }
    const bool is_plain = quick && quick->fit.ratio <= total.fit.runner_up;
    total.add(is_plain ? *quick : measure_part<T>(evidence, at, at + size));
  }
  return total;
}

template <class T>
void measure(ThreadPool& threads, const Evidence& evidence, Fit& fit) {
  std::vector<PartFit> parts(ceil_div(fit.size, part_size));
  threads.split(fit.size, part_size, [&](int64_t begin, int64_t end) {
    parts[begin / part_size] = measure_blocks<T>(evidence, begin, end);
  });
  PartFit total{fit};
  for (const PartFit& part : parts) total.add(part);
  fit = total.fit;
  fit.relative_error = relative(total.errors, total.norm);
  fit.relative_radius = relative(total.radii, total.norm);
  const T* radius = elements_of<T>(evidence.radii);
  std::atomic<int64_t> unbounded = 0;
  threads.split(fit.size, part_size, [&](int64_t begin, int64_t end) {
    const double widest = std::max(total.largest, 1e-30);
    unbounded += std::count_if(radius + begin, radius + end, [&](T reach) {
      return reach == std::numeric_limits<T>::max() || static_cast<double>(reach) > widest;
    });
  });
  fit.unbounded = unbounded;
}

// Runtimes differ in whether they hand NaN on: some take the maximum of the other values.
void allow_anything_for_nan(Evidence& evidence) {
  if (evidence.expected.dtype != DType::f64) return;
  const std::span right(reinterpret_cast<const double*>(evidence.expected.data.get()),
                        evidence.expected.size());
  if (std::ranges::none_of(right, [](double x) { return std::isnan(x); })) return;
  evidence.radii = generate_array(DType::f64, evidence.radii.shape, [&](int64_t at) {
    return std::isnan(right[at]) ? std::numeric_limits<double>::infinity()
                                 : evidence.radii.at<double>(at);
  });
}

}  // namespace

Evidence gather_evidence(BoundingBackend& bounds, const Tensor& expected, const Tensor& got) {
  Evidence evidence{aligned(dense(cast(moved_to(bounds, got), expected.dtype()))).download(),
                    expected.download(), bounds.radii(expected)};
  if (bounds.rounding_is_optional()) allow_anything_for_nan(evidence);
  return evidence;
}

Fit measure_fit(ThreadPool& threads, const Evidence& evidence) {
  Fit fit{.size = evidence.expected.size(), .shape = evidence.expected.shape};
  if (evidence.got.shape != fit.shape) fit.ratio = std::numeric_limits<double>::infinity();
  if (evidence.got.shape != fit.shape || fit.size == 0) return fit;
  visit_arithmetic(evidence.expected.dtype,
                   [&]<class T>(T) { measure<T>(threads, evidence, fit); });
  fit.got = evidence.got.at<double>(fit.worst);
  fit.expected = evidence.expected.at<double>(fit.worst);
  fit.radius = evidence.radii.at<double>(fit.worst);
  return fit;
}

}  // namespace opdiff
