#include "ops/math/arithmetic.h"

#include <algorithm>
#include <limits>

#include "core/error.h"

namespace opdiff::ops {
namespace {

Tensor checked_divisor(Tensor x) {
  if (!is_float(x.dtype()) && std::ranges::count(x.download().values<int64_t>(), 0) > 0) {
    throw OpError("it divides an integer by zero");
  }
  return x;
}

}  // namespace

Tensor divide(const Tensor& a, const Tensor& b) { return a / checked_divisor(b); }

Tensor truncated_remainder(const Tensor& a, const Tensor& b) {
  return binary(Binary::remainder, a, checked_divisor(b));
}

Tensor floored_remainder(const Tensor& a, const Tensor& b) {
  const Tensor rest = truncated_remainder(a, b);
  const Tensor opposed = unary(Unary::sign, rest) * unary(Unary::sign, b) < 0;
  return select(opposed, rest + b, rest);
}

Tensor power(const Tensor& base, const Tensor& exponent) {
  if (exponent.size() == 1 && exponent.rank() <= base.rank()) {
    // Norms and GELU spend their time here, and pow() does not vectorise.
    const auto value = exponent.download().at<double>(0);
    if (value == 2) return base * base;
    if (value == 3) return base * base * base;
  }
  const DType type = is_float(base.dtype()) ? base.dtype() : exponent.dtype();
  return binary(Binary::power, cast(base, type), cast(exponent, type));
}

Tensor clamp(const Tensor& x, double low, double high) {
  return minimum(maximum(x, scalar_like(x, low)), scalar_like(x, high));
}

Tensor is_infinite(const Tensor& x, bool negative, bool positive) {
  const auto matches = [&](bool wanted, double sign) {
    using Limits = std::numeric_limits<double>;
    return equal(x, scalar_like(x, wanted ? sign * Limits::infinity() : Limits::quiet_NaN()));
  };
  return maximum(matches(negative, -1), matches(positive, 1));
}

}  // namespace opdiff::ops
