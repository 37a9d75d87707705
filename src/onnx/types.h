#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace opdiff::onnx {

// From TensorProto.DataType. Throws UnsupportedError, with the type's name, if opdiff lacks it.
DType dtype_from_code(int64_t code);
int code_of(DType dtype);

}  // namespace opdiff::onnx
