#pragma once

#include "core/error.h"
#include "gpu/cuda/module_api.h"

namespace opdiff::cuda {

// There is no GPU, or this build cannot use one. Nothing is broken.
class NoGpu : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

// The module beside the binary, or the one that OPDIFF_CUDA_MODULE names. Throws NoGpu, or
// DeviceError if a GPU is there and the module does not load.
const Module& load_module();

}  // namespace opdiff::cuda
