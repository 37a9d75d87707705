#pragma once

// Reading deferred tensors without converting them whole. See Tensor::deferred.

#include "tensor/tensor.h"

namespace opdiff {

// As `download`, but floats that are kept in 16 bits stay so.
Array download_as_stored(const Tensor& x);

// The largest size among the finite elements of floats; 0 if there is none.
double largest_finite(const Tensor& x);

// What rounding it would lose.
RangeLoss loss_in(Rounding rounding, const Tensor& x);
RangeLoss merged(const RangeLoss& a, const RangeLoss& b);

// As Backend::matmul, where either operand or both are deferred.
void multiply_deferred(const Tensor& a, const Tensor& b, const Tensor& out);

}  // namespace opdiff
