#pragma once

// What each primitive does to one element. Every backend compiles this same source.

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/portable.h"

namespace opdiff {

enum class Unary : uint8_t {
  negate,
  abs,
  sign,
  floor,
  ceil,
  round_even,
  sqrt,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  erf,
  sigmoid,
  erfc,
  count
};

enum class Binary : uint8_t {
  add,
  subtract,
  multiply,
  divide,
  remainder,  // has the dividend's sign
  power,
  minimum,
  maximum,
  equal,
  less,
  less_equal,
  count
};

enum class Reduce : uint8_t { sum, product, minimum, maximum, arg_minimum, arg_maximum };

// What folds one more element into a reduction.
constexpr Binary step_of(Reduce op) {
  switch (op) {
    case Reduce::sum: return Binary::add;
    case Reduce::product: return Binary::multiply;
    case Reduce::minimum: return Binary::minimum;
    default: return Binary::maximum;
  }
}

constexpr bool takes_integers(Unary op) { return op <= Unary::sign; }
constexpr bool takes_booleans(Binary op) { return op >= Binary::minimum; }
constexpr bool is_comparison(Binary op) { return op >= Binary::equal; }

namespace scalar {

template <class T>
OPDIFF_PORTABLE T float_unary(Unary op, T x) {
  switch (op) {
    case Unary::negate: return -x;
    case Unary::abs: return std::abs(x);
    case Unary::sign: return std::abs(x) > 0 ? std::copysign(T{1}, x) : x;
    case Unary::floor: return std::floor(x);
    case Unary::ceil: return std::ceil(x);
    case Unary::round_even: return std::nearbyint(x);
    case Unary::sqrt: return std::sqrt(x);
    case Unary::exp: return std::exp(x);
    case Unary::expm1: return std::expm1(x);
    case Unary::log: return std::log(x);
    case Unary::log1p: return std::log1p(x);
    case Unary::sin: return std::sin(x);
    case Unary::cos: return std::cos(x);
    case Unary::tan: return std::tan(x);
    case Unary::asin: return std::asin(x);
    case Unary::acos: return std::acos(x);
    case Unary::atan: return std::atan(x);
    case Unary::sinh: return std::sinh(x);
    case Unary::cosh: return std::cosh(x);
    case Unary::tanh: return std::tanh(x);
    case Unary::asinh: return std::asinh(x);
    case Unary::acosh: return std::acosh(x);
    case Unary::atanh: return std::atanh(x);
    case Unary::erf: return std::erf(x);
    case Unary::erfc: return std::erfc(x);
    default: return 1 / (1 + std::exp(-x));
  }
}

template <class T>
OPDIFF_PORTABLE T float_arithmetic(Binary op, T a, T b) {
  switch (op) {
    case Binary::add: return a + b;
    case Binary::subtract: return a - b;
    case Binary::multiply: return a * b;
    case Binary::divide: return a / b;
    case Binary::remainder: return std::fmod(a, b);
    default: return std::pow(a, b);
  }
}

OPDIFF_PORTABLE inline uint64_t integer_power(uint64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != UINT64_MAX) return 0;
  uint64_t result = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, base *= base) {
    if ((bits & 1) != 0) result *= base;
  }
  return result;
}

// Wraps around, as hardware does, and never traps.
OPDIFF_PORTABLE inline int64_t integer_arithmetic(Binary op, int64_t a, int64_t b) {
  const auto left = static_cast<uint64_t>(a);
  const auto right = static_cast<uint64_t>(b);
  const bool traps = b == 0 || b == -1;
  switch (op) {
    case Binary::add: return static_cast<int64_t>(left + right);
    case Binary::subtract: return static_cast<int64_t>(left - right);
    case Binary::multiply: return static_cast<int64_t>(left * right);
    case Binary::divide: return traps ? static_cast<int64_t>(left * right) : a / b;
    case Binary::remainder: return traps ? 0 : a % b;
    default: return static_cast<int64_t>(integer_power(left, b));
  }
}

// The host passes a constant `op` to these, which folds their switches away.
template <class T>
OPDIFF_PORTABLE T unary(Unary op, T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return float_unary(op, x);
  } else {
    if (op == Unary::sign) return T{x > 0} - T{x < 0};
    return op == Unary::negate || x < 0 ? integer_arithmetic(Binary::subtract, 0, x) : x;
  }
}

template <class T>
OPDIFF_PORTABLE bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

template <class T>
OPDIFF_PORTABLE bool compare(Binary op, T a, T b) {
  if (op == Binary::equal) return a == b;
  return op == Binary::less ? a < b : a <= b;
}

// Minimum and maximum pass NaN on, so that no fault is hidden.
template <class T>
OPDIFF_PORTABLE T combine(Binary op, T a, T b) {
  if (op == Binary::minimum) return a < b || is_nan(a) ? a : b;
  if (op == Binary::maximum) return a > b || is_nan(a) ? a : b;
  if constexpr (std::is_floating_point_v<T>) {
    return float_arithmetic(op, a, b);
  } else if constexpr (std::is_same_v<T, bool>) {
    return op == Binary::add ? a || b : a && b;
  } else {
    return integer_arithmetic(op, a, b);
  }
}

// The first of equal extremes. NaN counts as the extreme, as in NumPy and PyTorch.
template <class T>
OPDIFF_PORTABLE int64_t find_extreme(const T* x, int64_t rows, int64_t stride, bool largest) {
  int64_t best = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const T value = x[row * stride];
    if (is_nan(value)) return row;
    if (largest ? value > x[best * stride] : value < x[best * stride]) best = row;
  }
  return best;
}

}  // namespace scalar
}  // namespace opdiff
