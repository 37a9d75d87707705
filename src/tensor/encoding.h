#pragma once

// The codes of formats of eight bits or fewer, which only quantisation makes. opdiff holds their
// values in int8, uint8 or FP32, and no policy narrows them.

#include <optional>
#include <string>

#include "tensor/array.h"

namespace opdiff {

// None for a tensor that has the values of its own type.
using Encoding = std::optional<Format>;

inline bool is_small_float(Encoding encoding) {
  return encoding && !traits(*encoding).is_integer();
}

// Of two codes in a byte, the first has the low bits.
int64_t encoded_bytes(Format format, int64_t count);
Array decode_array(Format format, const Shape& shape, const std::byte* codes);
// The same values with no packing.
Array unpacked(const Array& array);
// Its elements are values of the format.
Array packed(Format format, const Array& array);
// Its elements are values of the format.
std::string encode_array(Format format, const Array& array);

}  // namespace opdiff
