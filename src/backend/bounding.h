#pragma once

#include "backend/tensor.h"

namespace opdiff {

// A backend that carries a radius with every FP64 value: a sound kernel's result, whatever its
// order of operations, lies within that radius. An infinite radius allows anything, even NaN.
class BoundingBackend : public Backend {
 public:
  DType real() const override { return DType::f64; }

  // The format that the kernel under test computes in.
  virtual void set_working_format(Format format) = 0;

  // In the tensor's own type. A true boolean, or the largest integer, allows anything.
  virtual Array radii(const Tensor& x) = 0;
};

}  // namespace opdiff
