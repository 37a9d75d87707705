#pragma once

// The attributes that convolutions and pools share. They are read in ops_window.cpp.

#include "onnx/binding.h"
#include "ops/convolution.h"

namespace opdiff::onnx {

ops::Convolution convolution_of(Binding& node);

}  // namespace opdiff::onnx
