#pragma once

// One operand of a product, as the kernels of number/scaling.h take it.

#include "number/scaling.h"
#include "tensor/tensor.h"

namespace opdiff {

// Both have the shape of the codes, but for one entry for each group along the summed axis.
struct CodesAndScales {
  Tensor codes;
  Tensor scales;
  Tensor zeros;
};

class ProductOperand {
 public:
  // The summed axis is the last, or else the one before it.
  ProductOperand(const Tensor& x, bool sums_last);

  const Matrices& matrices() const { return matrices_; }
  Interval range() const;
  Parallel parallel() const;

  // Each has the layout of the tensor, and `loss` may be null.
  Tensor quantised(const Scheme& scheme, Interval range, ScalingLoss* loss = nullptr) const;
  CodesAndScales codes(const Scheme& scheme, Interval range) const;

 private:
  Tensor as_given(Shape shape, std::shared_ptr<std::byte> data) const;

  Backend* backend_;
  DType dtype_;
  bool is_transposed_;  // in memory
  Array data_;
  Matrices matrices_{};
};

// Of any float tensor.
Interval interval_of(const Tensor& x);

// With the groups along the last axis. The range is the tensor's own unless one is given.
Tensor quantised_rows(const Tensor& x, const Scheme& scheme, std::optional<Interval> range);

}  // namespace opdiff
