#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "number/dtype.h"
#include "number/format.h"

namespace opdiff {

OPDIFF_PORTABLE inline float widen(BFloat16 x) {
  return std::bit_cast<float>(uint32_t{x.bits} << 16);
}

OPDIFF_PORTABLE inline float widen(Half x) {
  const uint32_t size = (x.bits & 0x7fffU) << 13;
  const uint32_t sign = (x.bits & 0x8000U) << 16;
  // One product rebiases the exponent and normalises the subnormals.
  const auto finite = std::bit_cast<uint32_t>(std::bit_cast<float>(size) * 0x1p112F);
  return std::bit_cast<float>(sign | (size >= 0x0f800000U ? size | 0x7f800000U : finite));
}

// These two take a value that the type can hold.
OPDIFF_PORTABLE inline BFloat16 pack_bfloat16(float x) {
  return {static_cast<uint16_t>(std::isnan(x) ? 0x7fc0U : std::bit_cast<uint32_t>(x) >> 16)};
}

OPDIFF_PORTABLE inline Half pack_half(float x) {
  const uint32_t sign = (std::bit_cast<uint32_t>(x) >> 16) & 0x8000U;
  if (std::isnan(x)) return {static_cast<uint16_t>(sign | 0x7e00U)};
  if (std::isinf(x)) return {static_cast<uint16_t>(sign | 0x7c00U)};
  return {static_cast<uint16_t>(sign | std::bit_cast<uint32_t>(std::abs(x) * 0x1p-112F) >> 13)};
}

inline BFloat16 to_bfloat16(double x) {
  return pack_bfloat16(static_cast<float>(Rounder<double>({Format::bf16})(x)));
}

inline Half to_half(double x) {
  return pack_half(static_cast<float>(Rounder<double>({Format::fp16})(x)));
}

// As a GPU converts: toward zero, saturating, and NaN gives 0. Types under 32 bits wrap after that.
template <class To, class From>
OPDIFF_PORTABLE To truncate(From x) {
  using Wide = std::conditional_t<(sizeof(To) < 4), int32_t, To>;
  constexpr Wide low = std::numeric_limits<Wide>::min();
  constexpr Wide high = std::numeric_limits<Wide>::max();
  if (std::isnan(x)) return 0;
  if (x <= static_cast<From>(low)) return static_cast<To>(low);
  if (x >= static_cast<From>(high)) return static_cast<To>(high);
  return static_cast<To>(static_cast<Wide>(x));
}

// Converts one element between any two element types, with no undefined case.
template <class To, class From>
OPDIFF_PORTABLE To convert(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(widen(x));
  } else if constexpr (std::is_same_v<To, Half>) {
    return to_half(static_cast<double>(x));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return to_bfloat16(static_cast<double>(x));
  } else if constexpr (std::is_same_v<To, bool>) {
    return x != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return truncate<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace opdiff
