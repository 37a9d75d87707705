#include <doctest/doctest.h>

#include <cmath>

#include "number/convert.h"

namespace opdiff {
namespace {

// IEEE 754's formula for the bits of a positive number.
double value_of(uint32_t bits, int fraction_bits, int bias) {
  const auto exponent = static_cast<int>(bits >> fraction_bits);
  const uint32_t fraction = bits & ((1U << fraction_bits) - 1);
  const uint32_t significand = exponent == 0 ? fraction : fraction + (1U << fraction_bits);
  return std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
}

template <class T>
int wrong_boundaries(Format format, int fraction_bits, int bias) {
  const Rounder<T> round({format});
  const uint32_t infinity_bits = (2 * bias + 1) << fraction_bits;
  int wrong = 0;
  for (uint32_t bits = 0; bits < infinity_bits; ++bits) {
    const double low = value_of(bits, fraction_bits, bias);
    const double next = value_of(bits + 1, fraction_bits, bias);
    const double high = bits + 1 == infinity_bits ? INFINITY : next;
    const auto tie = static_cast<T>((low + next) / 2);
    const bool right = round(static_cast<T>(low)) == low &&
                       round(std::nextafter(tie, T{0})) == low &&
                       round(std::nextafter(tie, T{INFINITY})) == high &&
                       round(-tie) == -(bits % 2 == 0 ? low : high);
    wrong += right ? 0 : 1;
  }
  return wrong;
}

TEST_CASE_TEMPLATE("every boundary rounds to nearest, ties to even", T, float, double) {
  CHECK(wrong_boundaries<T>(Format::fp16, 10, 15) == 0);
  CHECK(wrong_boundaries<T>(Format::bf16, 7, 127) == 0);
  CHECK(wrong_boundaries<T>(Format::tf32, 10, 127) == 0);
}

TEST_CASE("rounding keeps NaN, infinities and the sign of zero") {
  const Rounder<float> round({Format::fp16});
  CHECK(std::isnan(round(NAN)));
  CHECK(round(-INFINITY) == -INFINITY);
  CHECK(std::signbit(round(-1e-10F)));
}

TEST_CASE("either end of a format's range can be lifted") {
  CHECK(Rounder<double>({Format::fp16, false, true})(0x1.003p40) == 0x1.004p40);
  CHECK(Rounder<double>({Format::fp16, true, false})(0x1.003p-40) == 0x1.004p-40);
}

TEST_CASE("every finite FP16 pattern widens to its value and back") {
  int wrong = 0;
  for (uint16_t bits = 0; bits < 0x7c00; ++bits) {
    const double value = value_of(bits, 10, 15);
    wrong += widen(Half{bits}) == value && to_half(-value).bits == (bits | 0x8000) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("floats convert to integers toward zero, saturating") {
  CHECK(convert<int32_t>(-2.9) == -2);
  CHECK(convert<int32_t>(1e20) == INT32_MAX);
  CHECK(convert<int64_t>(NAN) == 0);
}

// The values are those of the OCP's 8-bit and microscaling specifications.
TEST_CASE("past its range, each format gives what its row says") {
  const auto round = [](Format format, double x) { return Rounder<double>({format})(x); };
  CHECK(round(Format::e4m3fn, 464) == 448);
  CHECK(std::isnan(round(Format::e4m3fn, 465)));
  CHECK(round(Format::e4m3fn, 0.0015) == 0x1p-9);
  CHECK(round(Format::e5m2, 61439) == 57344);
  CHECK(round(Format::e5m2, -61440) == -INFINITY);
  CHECK(round(Format::e2m1, 100) == 6);
  CHECK(round(Format::e2m1, 2.5) == 2);
  CHECK(contains(Format::fp16, Format::e5m2));
  CHECK(!contains(Format::e4m3fn, Format::e5m2));
}

}  // namespace
}  // namespace opdiff
