#pragma once

// What real runtimes' kernels do inside an op.

#include <string>

#include "opdiff/facts/notes.h"

namespace opdiff::reports {

// "ONNX Runtime's CUDA"
std::string_view owner_phrase(Kernels kernels);

std::string weak_kernel_phrase(const fact::WeakKernel& weak);

}  // namespace opdiff::reports
