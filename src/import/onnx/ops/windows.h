#pragma once

// The attributes that convolutions and pools share. They are read in ops_window.cpp.

#include "import/onnx/ops/binding.h"
#include "ops/layers/convolution.h"

namespace opdiff::onnx {

ops::Convolution convolution_of(Binding& node);

}  // namespace opdiff::onnx
