#pragma once

// Between FP32 and the 16-bit types, for loops on the host. Unlike those in number/convert.h, these
// never compute with an FP32 subnormal, which takes some CPUs a hundred times as long.

#include "number/convert.h"

namespace opdiff {

inline float unpack_word(float x) { return x; }
inline float unpack_word(BFloat16 x) { return widen(x); }

inline float unpack_word(Half x) {
  const uint32_t size = (x.bits & 0x7fffU) << 13;
  const uint32_t normal = size + (size >= 0x0f800000U ? 224U << 23 : 112U << 23);
  const float subnormal = std::bit_cast<float>(size + (113U << 23)) - 0x1p-14F;
  const uint32_t bits = size < 0x00800000U ? std::bit_cast<uint32_t>(subnormal) : normal;
  return std::bit_cast<float>(bits | (x.bits & 0x8000U) << 16);
}

// The bits of a value that the type can hold.
template <class Word>
uint16_t packed_bits(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  if constexpr (std::is_same_v<Word, BFloat16>) {
    return static_cast<uint16_t>(std::isnan(x) ? 0x7fc0U : bits >> 16);
  } else {
    const uint32_t size = bits & 0x7fffffffU;
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::abs(x) + 0.5F) - 0x3f000000U;
    const uint32_t finite = size < 113U << 23 ? subnormal : (size >> 13) - (112U << 10);
    const uint32_t special = size > 0x7f800000U ? 0x7e00U : 0x7c00U;
    return static_cast<uint16_t>((size < 0x7f800000U ? finite : special) | (bits >> 16 & 0x8000U));
  }
}

}  // namespace opdiff
