#pragma once

#include <cstdint>

#include "tensor/encoding.h"

namespace opdiff::onnx {

// What a value holds.
struct Element {
  DType dtype = DType::f32;
  Encoding encoding;
  bool is_sequence = false;
};

// Codes are TensorProto.DataType. Both throw UnsupportedError, which names the type.
Element element_from_code(int64_t code);
// For where no quantised type is allowed.
DType dtype_from_code(int64_t code);

int code_of(DType dtype, Encoding encoding = {});

}  // namespace opdiff::onnx
