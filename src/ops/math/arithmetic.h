#pragma once

// The notation that lowerings are written in.

#include "tensor/primitives.h"

namespace opdiff::ops {

inline Tensor operator+(const Tensor& a, const Tensor& b) { return binary(Binary::add, a, b); }
inline Tensor operator-(const Tensor& a, const Tensor& b) { return binary(Binary::subtract, a, b); }
inline Tensor operator*(const Tensor& a, const Tensor& b) { return binary(Binary::multiply, a, b); }
inline Tensor operator/(const Tensor& a, const Tensor& b) { return binary(Binary::divide, a, b); }
inline Tensor operator<(const Tensor& a, const Tensor& b) { return binary(Binary::less, a, b); }
inline Tensor operator-(const Tensor& x) { return unary(Unary::negate, x); }

inline Tensor operator+(const Tensor& a, double b) { return a + scalar_like(a, b); }
inline Tensor operator*(const Tensor& a, double b) { return b == 1 ? a : a * scalar_like(a, b); }
inline Tensor operator/(const Tensor& a, double b) { return a / scalar_like(a, b); }
inline Tensor operator<(const Tensor& a, double b) { return a < scalar_like(a, b); }
inline Tensor operator>(const Tensor& a, double b) { return scalar_like(a, b) < a; }

inline Tensor equal(const Tensor& a, const Tensor& b) { return binary(Binary::equal, a, b); }
inline Tensor minimum(const Tensor& a, const Tensor& b) { return binary(Binary::minimum, a, b); }
inline Tensor maximum(const Tensor& a, const Tensor& b) { return binary(Binary::maximum, a, b); }
inline Tensor logical_not(const Tensor& x) { return equal(x, scalar_like(x, 0)); }

inline Tensor abs(const Tensor& x) { return unary(Unary::abs, x); }
inline Tensor sqrt(const Tensor& x) { return unary(Unary::sqrt, x); }
inline Tensor exp(const Tensor& x) { return unary(Unary::exp, x); }
inline Tensor log(const Tensor& x) { return unary(Unary::log, x); }
inline Tensor tanh(const Tensor& x) { return unary(Unary::tanh, x); }
inline Tensor sigmoid(const Tensor& x) { return unary(Unary::sigmoid, x); }
inline Tensor reciprocal(const Tensor& x) { return scalar_like(x, 1) / x; }

// Division by an integer zero is an error.
Tensor divide(const Tensor& a, const Tensor& b);
// These take the sign of the dividend, as C's does, and of the divisor, as Python's does.
Tensor truncated_remainder(const Tensor& a, const Tensor& b);
Tensor floored_remainder(const Tensor& a, const Tensor& b);
// The operands may differ in type.
Tensor power(const Tensor& base, const Tensor& exponent);
Tensor clamp(const Tensor& x, double low, double high);
Tensor is_infinite(const Tensor& x, bool negative, bool positive);

}  // namespace opdiff::ops
