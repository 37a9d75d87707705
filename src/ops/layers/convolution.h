#pragma once

#include "ops/layers/window.h"

namespace opdiff::ops {

struct Convolution {
  WindowSpec window;  // the kernel's size comes from the weights
  int64_t groups = 1;
  // For the transposed kind alone.
  Ints output_padding;
  Shape output_shape;
};

// The weights are [outputs, inputs / groups, kernel...]. The bias may be absent.
Tensor convolve(const Tensor& images, const Tensor& weights, const Tensor& bias,
                const Convolution& spec);

// The weights are [inputs, outputs / groups, kernel...].
Tensor convolve_transposed(const Tensor& images, const Tensor& weights, const Tensor& bias,
                           const Convolution& spec);

// From the gradient of `convolve`'s result to those of its operands. For that of the weights, the
// spec must give the kernel's size.
Tensor convolution_input_gradient(const Shape& images, const Tensor& weights,
                                  const Tensor& gradient, const Convolution& spec);
Tensor convolution_weight_gradient(const Tensor& images, const Tensor& gradient,
                                   const Convolution& spec);

}  // namespace opdiff::ops
