#pragma once

// Types of eight bits or fewer, which only quantisation makes. opdiff holds their values in int8,
// uint8 or FP32, and no policy narrows them.

#include <span>
#include <string>

#include "tensor/array.h"

namespace opdiff {

enum class Encoding : uint8_t { plain, int4, uint4, e2m1, e4m3fn, e4m3fnuz, e5m2, e5m2fnuz, e8m0 };

struct EncodingTraits {
  int bits;
  DType holder;
  double lowest;
  double largest;
  int fraction_bits;
  int bias;
};

// Not for `plain`.
const EncodingTraits& traits(Encoding encoding);

constexpr bool is_small_float(Encoding encoding) { return encoding >= Encoding::e2m1; }

// Of two codes in a byte, the first has the low bits.
int64_t encoded_bytes(Encoding encoding, int64_t count);
Array decode_array(Encoding encoding, const Shape& shape, const std::byte* codes);
// Its elements are values of the encoding.
std::string encode_array(Encoding encoding, const Array& array);

}  // namespace opdiff
