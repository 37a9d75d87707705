#pragma once

// Ops whose values or lengths decide which entries of an axis they take.

#include "tensor/tensor.h"

namespace opdiff::ops {

// The condition may be shorter than the axis.
Tensor compress(const Tensor& x, const Tensor& condition, int64_t axis);

// The distinct entries, where each first occurs, which one each entry is, and how often each
// occurs. All NaNs are one value, and the largest.
Tensors unique(const Tensor& x, int64_t axis, bool sorted);

// Reverses the start of each sample along the axis of time.
Tensor reverse_starts(const Tensor& x, IntSpan lengths, int64_t batch, int64_t time);

// Writes `update` into the cache, along the axis from each sample's start on.
Tensor write_at(const Tensor& cache, const Tensor& update, const Tensor& starts, int64_t axis,
                bool circular);

}  // namespace opdiff::ops
