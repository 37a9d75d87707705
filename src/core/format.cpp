#include "core/format.h"

#include <array>

namespace opdiff {

const FormatTraits& traits(Format format) {
  static constexpr std::array<FormatTraits, 5> table{{
      {"bf16", 7, 127},
      {"fp16", 10, 15},
      {"tf32", 10, 127},
      {"fp32", 23, 127},
      {"fp64", 52, 1023},
  }};
  return table.at(static_cast<size_t>(format));
}

Format format_of(DType float_type) {
  switch (float_type) {
    case DType::f16: return Format::fp16;
    case DType::bf16: return Format::bf16;
    case DType::f32: return Format::fp32;
    default: return Format::fp64;
  }
}

bool contains(Format outer, Format inner) {
  return traits(outer).fraction_bits >= traits(inner).fraction_bits &&
         traits(outer).max_exponent >= traits(inner).max_exponent;
}

}  // namespace opdiff
