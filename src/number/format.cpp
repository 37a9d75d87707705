#include "number/format.h"

namespace opdiff {

std::string_view name_of(Format format) { return traits(format).name; }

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
