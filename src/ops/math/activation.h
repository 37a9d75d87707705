#pragma once

#include "tensor/tensor.h"

namespace opdiff::ops {

Tensor relu(const Tensor& x);
Tensor leaky_relu(const Tensor& x, const Tensor& slope);
Tensor thresholded_relu(const Tensor& x, double threshold);
Tensor elu(const Tensor& x, double alpha);
Tensor celu(const Tensor& x, double alpha);
Tensor hard_sigmoid(const Tensor& x, double alpha, double beta);
Tensor softplus(const Tensor& x);
Tensor softsign(const Tensor& x);
Tensor shrink(const Tensor& x, double threshold, double bias);
Tensor gelu(const Tensor& x);
Tensor gelu_by_tanh(const Tensor& x);

Tensor softmax(const Tensor& x, int64_t axis);
Tensor log_softmax(const Tensor& x, int64_t axis);
Tensor hardmax(const Tensor& x, int64_t axis);

}  // namespace opdiff::ops
