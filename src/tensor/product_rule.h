#pragma once

#include "tensor/tensor.h"

namespace opdiff {

// Takes over the products of the running op in which one operand is marked as a weight. That is how
// a recipe reaches the products inside any op, though no op mentions it.
class ProductRule {
 public:
  virtual ~ProductRule() = default;

  // As `matmul`.
  virtual Tensor multiply(const Tensor& a, const Tensor& b) = 0;
  // A convolution multiplies patches of its images, a few at a time. It shows the whole images
  // first, and cuts its patches from the result.
  virtual Tensor before_patches(const Tensor& images, const Tensor& weights) = 0;
};

}  // namespace opdiff
