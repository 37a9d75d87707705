#include "reference/radius_rules.h"

#include <algorithm>
#include <cmath>

namespace opdiff::radius {
namespace {

// The worst of CUDA's and glibc's functions are off by 4 ULP from the rounded result.
constexpr double library_units = 9;
// Sound runtimes compute the saturating functions to an absolute error, not a relative one.
constexpr double absolute_units = 8;

// The functions are monotonic but for the periodic ones, and for even ones, whose far end is worst.
double spread(Unary op, Ball x, double y) {
  if (x.radius == 0 || x.radius == unbounded || op == Unary::sin || op == Unary::cos)
    return x.radius;
  const double low = scalar::unary(op, x.value - x.radius);
  const double high = scalar::unary(op, x.value + x.radius);
  if (op == Unary::tan && (x.radius > 1 || low > high)) return unbounded;
  return std::max(distance(low, y), distance(high, y));
}

double of_power(const Grid& grid, Ball a, Ball b, double y) {
  // An exponent such as 1/3, which the op made itself, is rounded on the target.
  if (static_cast<float>(b.value) != b.value) b.radius += grid.unit_roundoff() * std::abs(b.value);
  if (a.radius == 0 && b.radius == 0) return 0;
  if (a.radius >= std::abs(a.value) && a.radius > 0) return unbounded;
  double worst = 0;
  for (const double base : {a.value - a.radius, a.value + a.radius}) {
    for (const double exponent : {b.value - b.radius, b.value + b.radius}) {
      worst = std::max(worst, distance(std::pow(base, exponent), y));
    }
  }
  return worst;
}

}  // namespace

double of_unary(const Grid& grid, Unary op, Ball x, double y) {
  if (op == Unary::negate || op == Unary::abs) return x.radius;
  const double moved = spread(op, x, y);
  switch (op) {
    case Unary::sign:
    case Unary::floor:
    case Unary::ceil:
    case Unary::round_even: return moved;
    case Unary::sqrt: return grid.rounded({y, moved});
    case Unary::sigmoid:
    case Unary::tanh:
    case Unary::erf:
    case Unary::erfc:
    case Unary::expm1:
      return grid.rounded({y, moved}, library_units) +
             (std::isfinite(y) ? absolute_units * grid.unit_roundoff() : 0);
    default: return grid.rounded({y, moved}, library_units);
  }
}

double of_binary(const Grid& grid, Binary op, Ball a, Ball b, double y) {
  const double both = a.radius + b.radius;
  if (both == unbounded) return unbounded;
  switch (op) {
    case Binary::add:
    case Binary::subtract: return of_sum(grid, a, b, y);
    case Binary::multiply: return of_product(grid, a, b, y);
    case Binary::divide:
      if (b.radius > 0 && b.radius >= std::abs(b.value)) return unbounded;
      return grid.rounded(
          {y, both == 0 ? 0 : (a.radius + times(y, b.radius)) / (std::abs(b.value) - b.radius)});
    case Binary::remainder: return both == 0 ? 0 : unbounded;
    case Binary::power: return grid.rounded({y, of_power(grid, a, b, y)}, library_units);
    default: break;
  }
  if (!std::isfinite(y)) return 0;
  // The minimum or the maximum, which the other operand can take over only if it comes near.
  const double reach_of_a = a.radius - std::abs(a.value - y);
  const double reach_of_b = b.radius - std::abs(b.value - y);
  return std::max(reach_of_a, reach_of_b);
}

}  // namespace opdiff::radius
