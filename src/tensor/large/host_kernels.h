#pragma once

#include "tensor/backend.h"

namespace opdiff {

// Short cuts that only the backends on the host's own memory have. Each gives what the primitives
// would, with fewer passes over that memory, or gives false and does nothing.
class HostKernels {
 public:
  // Floats of any type and alignment, which are converted to the result's type as they are read.
  struct Stored {
    View view;
    std::optional<Format> rounding;
  };

  virtual ~HostKernels() = default;

  // Null for any other backend.
  static HostKernels* of(Backend& backend) { return dynamic_cast<HostKernels*>(&backend); }

  // As Backend::matmul.
  virtual bool multiply_stored(Stored a, Stored b, View out) = 0;
  // A depthwise convolution: each of the filters [outputs, window elements] reads one channel of
  // the images, and has one of the offsets [outputs] added. All are dense.
  virtual bool convolve_channels(const Window& window, View images, View filters, View offsets,
                                 View out) = 0;
  // Dense FP32 values that the 16-bit type of `out` can hold.
  virtual void pack(View x, View out) = 0;
};

}  // namespace opdiff
