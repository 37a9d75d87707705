#pragma once

// The radius of one primitive's result, from its operands and their radii.

#include <algorithm>
#include <limits>

#include "number/format.h"
#include "tensor/bounding.h"
#include "tensor/scalar.h"

namespace opdiff::radius {

constexpr double unbounded = std::numeric_limits<double>::infinity();

struct Ball {
  double value;
  double radius;
};

// What rounding to one format can do.
class Grid {
 public:
  explicit Grid(Format format)
      : u_(traits(format).unit_roundoff()),
        tiny_(traits(format).smallest_normal()),
        largest_(traits(format).largest) {}

  double unit_roundoff() const { return u_; }
  double tiny() const { return tiny_; }

  // Adds `units` of roundoff, and a flush to zero. What may overflow has no bound, and an inf or a
  // NaN that comes from exact operands is itself exact.
  double rounded(Ball y, double units = 2) const {
    if (!std::isfinite(y.value)) return y.radius == 0 ? 0 : unbounded;
    const double radius = y.radius + units * u_ * std::abs(y.value) + tiny_;
    // A mask's constant does the same as -inf, and must not take the bounds of its whole row.
    const bool masks = is_near_lowest(y.value, largest_) && radius < 0.01 * largest_;
    return masks ? radius : within_range(y.value, radius);
  }

  // For a sum of `terms` terms, in any order, whose sizes add up to `size`. Tensor cores truncate,
  // so their error grows linearly with the terms, and reaches three units for each.
  double summed(double size, double inherited, double terms) const {
    return within_range(size, inherited + terms * (3 * u_ * size + tiny_));
  }

  // What such a sum usually loses if its running value is kept in this format, where the worst
  // case would allow anything. Terms of one sign can stop counting altogether.
  double usually_summed(double sum, double size, double inherited, double terms) const {
    const double walk = u_ * (6 * size + 2 * std::sqrt(terms) * std::abs(sum));
    const double stall = size > 0 ? std::min(1.0, terms * u_) * sum * (sum / size) : 0;
    return within_range(size, inherited + walk + stall + std::sqrt(terms) * tiny_);
  }

  double within_range(double value, double radius) const {
    return std::abs(value) + radius <= largest_ ? radius : unbounded;
  }

 private:
  double u_;
  double tiny_;
  double largest_;
};

// `y` is the result on the operands' values.
double of_unary(const Grid& grid, Unary op, Ball x, double y);
double of_binary(const Grid& grid, Binary op, Ball a, Ball b, double y);

// An exact factor adds nothing, even against an infinite one.
inline double times(double size, double radius) {
  return radius == 0 ? 0 : std::abs(size) * radius;
}

// These two are most of the work. Inlined, they let a loop vectorise.
inline double of_sum(const Grid& grid, Ball a, Ball b, double y) {
  const double both = a.radius + b.radius;
  // A mask's -inf stays exact, whatever score is added to it.
  const double inherited = std::isfinite(a.value) && std::isfinite(b.value) ? both : 0;
  return both == unbounded ? unbounded : grid.rounded({y, inherited});
}

inline double of_product(const Grid& grid, Ball a, Ball b, double y) {
  const double inherited =
      times(a.value, b.radius) + times(b.value, a.radius) + a.radius * b.radius;
  return a.radius + b.radius == unbounded ? unbounded : grid.rounded({y, inherited});
}

inline double distance(double a, double b) {
  if (a == b) return 0;
  return std::isnan(a - b) ? unbounded : std::abs(a - b);
}

// Whether a comparison could go either way.
inline bool overlap(Ball a, Ball b) {
  const double reach = a.radius + b.radius;
  return reach == unbounded || (reach > 0 && std::abs(a.value - b.value) <= reach);
}

}  // namespace opdiff::radius
