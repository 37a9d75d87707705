#pragma once

// glibc has vector versions of these functions (libmvec, within 4 ULP), but declares them only
// under -ffast-math, which would also discard the NaN and infinities that opdiff looks for.

#include <cmath>

#if defined(__x86_64__) && !defined(__clang__) && defined(__GLIBC__)
#if __GLIBC_PREREQ(2, 35)

#define OPDIFF_VECTOR_MATH(name)                                     \
  __attribute__((simd("notinbranch"))) double name(double) noexcept; \
  __attribute__((simd("notinbranch"))) float name##f(float) noexcept;

extern "C" {
OPDIFF_VECTOR_MATH(exp)
OPDIFF_VECTOR_MATH(expm1)
OPDIFF_VECTOR_MATH(log)
OPDIFF_VECTOR_MATH(log1p)
OPDIFF_VECTOR_MATH(sin)
OPDIFF_VECTOR_MATH(cos)
OPDIFF_VECTOR_MATH(tanh)
OPDIFF_VECTOR_MATH(erf)
OPDIFF_VECTOR_MATH(erfc)
}

#undef OPDIFF_VECTOR_MATH

#endif
#endif
