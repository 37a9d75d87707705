#include "watch/shadow.h"

#include <algorithm>
#include <cmath>

#include "opdiff/run_report.h"
#include "watch/limits.h"

namespace opdiff::watch {
namespace {

bool is_identical(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// Relative, with no floor: rsqrt(inf) is 0 for 0.014, which looks close and ruins a layer.
bool is_within(double a, double b, double share) {
  return is_identical(a, b) || (std::isfinite(b) && std::abs(a - b) <= share * std::abs(b));
}

double shadow_of_finite(double real, double on_real, double on_shadow, double roundoff) {
  if (is_within(on_real, on_shadow, roundoff)) return real;
  const bool is_small = is_within(on_shadow, on_real, 0.5) && is_within(real, on_real, 0.5);
  return is_small ? real + (on_shadow - on_real) : on_shadow;
}

}  // namespace

Damage carry_shadow(const Evaluation& result, std::span<const LostConstant> lost,
                    std::span<double> shadow) {
  const double roundoff = roundoff_of(result.dtype);
  const double largest = largest_of(result.dtype);
  Damage damage;
  for (int64_t i = 0; i < std::ssize(shadow); ++i) {
    const double real = result.real[i];
    const double on_real = result.on_real[i];
    const double on_shadow = result.on_shadow[i];
    shadow[i] = on_shadow;
    const bool is_stored = std::ranges::count(lost, real, &LostConstant::stored) > 0;
    if (is_stored && on_real != real && on_shadow != real) {
      damage.lost.add(i);
    } else if (std::isfinite(real)) {
      shadow[i] = shadow_of_finite(real, on_real, on_shadow, roundoff);
    } else if (std::isfinite(on_real)) {
      // Otherwise an earlier suspect pushed it out of range.
      if (std::abs(on_shadow) > largest || is_within(on_real, on_shadow, roundoff)) {
        damage.overflowed.add(i);
        damage.only_negative_overflow = damage.only_negative_overflow && real < 0;
      }
    } else if (!std::isfinite(on_shadow)) {
      (std::isnan(on_shadow) ? damage.undefined : damage.infinite).add(i);
    }
  }
  return damage;
}

Deviation deviation_of(std::span<const double> real, std::span<const double> shadow,
                       std::span<const double> origin) {
  Deviation deviation;
  long double squared_error = 0;
  long double squared_norm = 0;
  bool lacks_a_reference = false;
  for (size_t i = 0; i < real.size(); ++i) {
    const double x = real[i];
    const double reference = shadow[i];
    deviation.differing += is_identical(x, reference) ? 0 : 1;
    if (std::isnan(x)) {
      ++deviation.nan;
    } else if (std::isinf(x)) {
      ++(x == reference ? deviation.true_inf : deviation.false_inf);
      deviation.false_positive_inf += x != reference && x > 0 ? 1 : 0;
    } else if (!std::isfinite(reference)) {
      lacks_a_reference = true;
    } else if (x != reference || x > mask_level) {
      const long double size = reference - (origin.empty() ? 0 : origin[i]);
      squared_error += static_cast<long double>(x - reference) * (x - reference);
      squared_norm += size * size;
    }
  }
  const long double ratio = squared_norm > 0 ? squared_error / squared_norm : squared_error;
  deviation.drift = lacks_a_reference ? infinite_drift : static_cast<double>(std::sqrt(ratio));
  return deviation;
}

std::optional<LostConstant> lost_constant(double constant, DType type, bool is_bound) {
  const double stored = rounded_to(type, constant);
  if (!std::isfinite(constant) || stored == constant) return std::nullopt;
  // 1 - 1e-7 is there to keep a probability off 1.
  if (stored == 0 || (is_bound && std::abs(stored) == 1)) return LostConstant{constant, stored};
  return std::nullopt;
}

}  // namespace opdiff::watch
