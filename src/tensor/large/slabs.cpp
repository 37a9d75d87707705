#include "tensor/large/slabs.h"

#include <algorithm>

namespace opdiff {
namespace {

// Few enough for the last-level cache, and enough to share among threads.
constexpr int64_t slab_elements = int64_t{1} << 18;

}  // namespace

Tensor Slab::of(const Tensor& x) const {
  if (!x) return x;
  Shape sizes = x.shape();
  int64_t offset = 0;
  const int64_t added = std::ssize(shape) - x.rank();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (sizes[axis] == 1) continue;
    sizes[axis] = shape[added + axis];
    offset += start[added + axis] * x.strides()[axis];
  }
  return x.restrided(std::move(sizes), x.strides(), offset);
}

Tensors Slab::of(const Tensors& tensors) const {
  Tensors parts;
  for (const Tensor& x : tensors) parts.push_back(of(x));
  return parts;
}

void Slabs::for_each(const std::function<void(const Slab&)>& function) const {
  Slab slab{Ints(shape.size()), shape};
  if (axes == 0 || element_count(shape) == 0) return function(slab);
  const Ints strides = dense_strides(shape);
  int64_t axis = 0;
  while (axis + 1 < axes && strides[axis] > slab_elements) slab.shape[axis++] = 1;
  const int64_t step = std::max<int64_t>(slab_elements / strides[axis], 1);
  for (; slab.first < element_count(shape); slab.first += element_count(slab.shape)) {
    slab.start = unravel(slab.first, shape);
    slab.shape[axis] = std::min(step, shape[axis] - slab.start[axis]);
    function(slab);
  }
}

}  // namespace opdiff
