#include "watch/forecast.h"

#include <cmath>

#include "watch/limits.h"

namespace opdiff::watch {
namespace {

// Interval arithmetic that remembers whether any step could leave the format.
class Intervals {
 public:
  explicit Intervals(DType type)
      : largest_(largest_of(type)),
        slack_(4 * roundoff_of(type)),
        smallest_(slack_ * traits(format_of(type)).smallest_normal()) {}

  bool is_safe() const { return is_safe_; }

  Range plus(const Range& a, const Range& b) { return rounded(a.low + b.low, a.high + b.high); }

  Range times(const Range& a, const Range& b) {
    const auto [low, high] =
        std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
    return rounded(low, high);
  }

  Range over(const Range& a, const Range& b) {
    if (b.low <= 0 && b.high >= 0) is_safe_ = false;
    return is_safe_ ? times(a, {1 / b.high, 1 / b.low}) : Range{};
  }

  Range rounded(double low, double high) {
    const Range range{low - slack_ * std::abs(low) - smallest_,
                      high + slack_ * std::abs(high) + smallest_};
    is_safe_ = is_safe_ && range.magnitude() < largest_;
    return range;
  }

 private:
  double largest_;
  double slack_;
  double smallest_;
  bool is_safe_ = true;
};

size_t operand_count(Formula formula) {
  if (formula <= Formula::bounded || formula == Formula::adaptive_update) return 1;
  return formula <= Formula::quotient ? 2 : 3;
}

Range evaluate(Formula formula, std::span<const Range> x, const Range& k, Intervals& math) {
  const Range negated{-1, -1};
  switch (formula) {
    case Formula::same: return math.rounded(x[0].low, x[0].high);
    case Formula::bounded: return united(x[0], {-1, 1});
    case Formula::sum: return math.plus(x[0], math.times(k, x[1]));
    case Formula::difference: return math.plus(x[0], math.times(math.times(negated, k), x[1]));
    case Formula::product: return math.times(x[0], x[1]);
    case Formula::quotient: return math.over(x[0], x[1]);
    case Formula::blend:
      return math.plus(x[0], math.times(x[2], math.plus(x[1], math.times(negated, x[0]))));
    case Formula::plus_product: return math.plus(x[0], math.times(k, math.times(x[1], x[2])));
    case Formula::plus_quotient: return math.plus(x[0], math.times(k, math.over(x[1], x[2])));
    case Formula::adaptive_update: break;
  }
  Range all;
  for (const Range& operand : x) all = united(all, operand);
  return math.plus(all, math.over(math.times(all, all), k));
}

}  // namespace

std::optional<Range> forecast(Formula formula, std::span<const Range> operands, double factor,
                              DType type) {
  const auto is_sound = [](const Range& x) {
    return x.is_finite() && std::isfinite(x.low) && std::isfinite(x.high);
  };
  if (operands.size() < operand_count(formula) || !is_float(type) || !std::isfinite(factor) ||
      !std::ranges::all_of(operands, is_sound)) {
    return std::nullopt;
  }
  Intervals math(type);
  const Range range = evaluate(formula, operands, {factor, factor}, math);
  return math.is_safe() ? std::optional(range) : std::nullopt;
}

bool only_passes_infinities(Formula formula, std::span<const Range> operands, double factor,
                            DType type) {
  std::vector<Range> finite_parts(operands.begin(), operands.end());
  for (Range& range : finite_parts) range.has_inf = false;
  return forecast(formula, finite_parts, factor, type).has_value();
}

}  // namespace opdiff::watch
