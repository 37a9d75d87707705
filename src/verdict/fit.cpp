#include "verdict/fit.h"

#include <algorithm>
#include <cmath>

#include "backend/primitives.h"

namespace opdiff {
namespace {

constexpr double beyond_fp32 = 1e-5;
// In a norm, a mask's constant would drown all else.
constexpr double mask_from = -1e9;

double relative(double squares, double norm) {
  return std::sqrt(norm > 0 ? squares / norm : squares);
}

template <class T>
void measure(const Evidence& evidence, Fit& fit) {
  const auto elements = [](const Array& x) { return reinterpret_cast<const T*>(x.data.get()); };
  const T* x = elements(evidence.got);
  const T* y = elements(evidence.expected);
  const T* radius = elements(evidence.radii);
  double errors = 0;
  double radii = 0;
  double norm = 0;
  double largest = 0;
  for (int64_t at = 0; at < fit.size; ++at) {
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
  fit.relative_error = relative(errors, norm);
  fit.relative_radius = relative(radii, norm);
  fit.unbounded = std::count_if(radius, radius + fit.size, [&](T reach) {
    return reach == std::numeric_limits<T>::max() ||
           static_cast<double>(reach) > std::max(largest, 1e-30);
  });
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

Fit measure_fit(const Evidence& evidence) {
  Fit fit{.size = evidence.expected.size(), .shape = evidence.expected.shape};
  if (evidence.got.shape != fit.shape) fit.ratio = std::numeric_limits<double>::infinity();
  if (evidence.got.shape != fit.shape || fit.size == 0) return fit;
  visit_arithmetic(evidence.expected.dtype, [&]<class T>(T) { measure<T>(evidence, fit); });
  fit.got = evidence.got.at<double>(fit.worst);
  fit.expected = evidence.expected.at<double>(fit.worst);
  fit.radius = evidence.radii.at<double>(fit.worst);
  return fit;
}

}  // namespace opdiff
