#pragma once

// Ops that rearrange elements by position. Axes may count from the end.

#include "tensor/tensor.h"

namespace opdiff::ops {

// Sorted and counted from the start. An axis may occur once.
Ints resolve_axes(IntSpan axes, int64_t rank);

// One size may be -1, for whatever is left.
Tensor reshape_inferring(const Tensor& x, Shape shape);
// To two axes, cut before `axis`.
Tensor flatten(const Tensor& x, int64_t axis);
Tensor squeeze(const Tensor& x, IntSpan axes);
Tensor unsqueeze(const Tensor& x, IntSpan axes);

// Python's x[start:end:step] on one axis.
Tensor slice(const Tensor& x, int64_t axis, int64_t start, int64_t end, int64_t step);
Tensors split(const Tensor& x, int64_t axis, IntSpan sizes);
Tensor tile(const Tensor& x, IntSpan repeats);

enum class PadMode : uint8_t { constant, reflect, edge, wrap, symmetric };
// A negative amount crops. `value` is for the constant mode.
Tensor pad(const Tensor& x, IntSpan before, IntSpan after, PadMode mode, const Tensor& value);

// A channel's index is [row, column, channel] if `blocks_outermost`, else [channel, row, column].
Tensor depth_to_space(const Tensor& x, int64_t block, bool blocks_outermost);
Tensor space_to_depth(const Tensor& x, int64_t block, bool blocks_outermost);

// Between the axes after the first and the batch, in which the place within a block is outermost.
Tensor space_to_batch(const Tensor& x, IntSpan block);
Tensor batch_to_space(const Tensor& x, IntSpan block);

}  // namespace opdiff::ops
