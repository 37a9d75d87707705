#pragma once

// A shadow holds, in FP64, what a tensor would be if a suspect had done no damage.
//
// An op that reads one runs twice more in FP64: on the program's operands, and on their shadows.
// Only where those two differ has the suspect had an effect. Everywhere else the shadow takes the
// program's own value, so that ordinary rounding never counts against a suspect.

#include <optional>
#include <span>

#include "opdiff/number.h"

namespace opdiff::watch {

// Elements of one kind.
struct ElementSet {
  int64_t count = 0;
  int64_t first = -1;

  void add(int64_t index) { first = count++ == 0 ? index : first; }
  explicit operator bool() const { return count > 0; }
};

// How a tensor differs from its shadow.
struct Deviation {
  int64_t nan = 0;
  int64_t false_inf = 0;  // that FP64 does not have
  int64_t false_positive_inf = 0;
  int64_t true_inf = 0;
  int64_t differing = 0;
  double drift = 0;  // over the elements that are finite in the program

  bool is_finite() const { return nan + false_inf + true_inf == 0; }
};

// What an op did to the elements of a result.
struct Damage {
  ElementSet overflowed;  // finite in FP64
  ElementSet undefined;   // NaN in FP64 too
  ElementSet infinite;    // infinite in FP64 too
  ElementSet lost;        // they lack a constant that FP64 has
  bool only_negative_overflow = true;
};

// A constant of an op, which its type cannot hold.
struct LostConstant {
  double wanted = 0;
  double stored = 0;
};

struct Evaluation {
  DType dtype = DType::f32;
  std::span<const double> real;       // the program's result
  std::span<const double> on_real;    // FP64 on the program's operands
  std::span<const double> on_shadow;  // FP64 on their shadows
};

// Fills `shadow`, which has the result's size.
Damage carry_shadow(const Evaluation& result, std::span<const LostConstant> lost,
                    std::span<double> shadow);

// With `origin`, the drift is relative to the shadow's distance from it, as for a weight's update.
Deviation deviation_of(std::span<const double> real, std::span<const double> shadow,
                       std::span<const double> origin = {});

// A constant is lost if it falls to zero in that type, or for a bound, to 1 or -1.
std::optional<LostConstant> lost_constant(double constant, DType type, bool is_bound);

}  // namespace opdiff::watch
