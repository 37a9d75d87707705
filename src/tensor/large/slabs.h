#pragma once

// Work on a large tensor a piece at a time, so that its intermediate values stay small.

#include <functional>

#include "tensor/tensor.h"

namespace opdiff {

// A box of a tensor, whose elements follow each other in row-major order.
struct Slab {
  Ints start;
  Shape shape;
  int64_t first = 0;  // its first element's place in that order

  // Its view of a tensor that broadcasts to the whole. An absent tensor stays absent.
  Tensor of(const Tensor& x) const;
  Tensors of(const Tensors& tensors) const;
};

// A way to cut a tensor up, which depends on its shape alone.
struct Slabs {
  Shape shape;
  int64_t axes;  // only so many leading axes may be cut

  void for_each(const std::function<void(const Slab&)>& function) const;
};

inline Slabs slabs_of(const Tensor& x) { return {x.shape(), x.rank()}; }

}  // namespace opdiff
