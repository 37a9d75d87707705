#pragma once

// Ops that pick elements by index, or find indices. Index tables are worked out on the host.

#include <optional>

#include "tensor/tensor.h"

namespace opdiff::ops {

// Each element's position along an axis, in a shape that broadcasts to `shape`.
Tensor coordinates(Backend& backend, const Shape& shape, int64_t axis);

// For a framework in which indices never count from the end.
Tensor non_negative(Tensor indices);

Tensor gather(const Tensor& x, const Tensor& indices, int64_t axis);
Tensor gather_elements(const Tensor& x, const Tensor& indices, int64_t axis);
Tensor gather_nd(const Tensor& x, const Tensor& indices, int64_t batch_axes);
Tensor scatter_elements(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis,
                        std::optional<Reduce> fold);
Tensor scatter_nd(const Tensor& x, const Tensor& indices, const Tensor& updates,
                  std::optional<Reduce> fold);

// In order. Of equal values the first comes first, and NaN is the largest.
Tensor top_indices(const Tensor& x, int64_t axis, int64_t count, bool largest);
// [rank, count]
Tensor nonzero(const Tensor& x);
// Booleans, with a new axis of size `depth`.
Tensor one_hot(const Tensor& indices, int64_t depth, int64_t axis);
// Zeroes all but the upper or lower triangle, from the given diagonal on.
Tensor triangle(const Tensor& x, int64_t diagonal, bool upper);
// start, start + step, ... short of `limit`.
Tensor range(const Tensor& start, const Tensor& limit, const Tensor& step);

}  // namespace opdiff::ops
