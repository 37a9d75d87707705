#pragma once

#include "ops/layers/window.h"

namespace opdiff::ops {

Tensor max_pool(const Tensor& images, const WindowSpec& spec);

// Where in the flattened images each maximum lies.
Tensor max_pool_indices(const Tensor& images, const WindowSpec& spec, bool column_major);

Tensor sum_pool(const Tensor& images, const WindowSpec& spec);
Tensor average_pool(const Tensor& images, const WindowSpec& spec, bool count_padding);

// Of equal maxima the first gets the gradient. The average does not count padding.
Tensor max_pool_gradient(const Tensor& images, const Tensor& gradient, const WindowSpec& spec);
Tensor average_pool_gradient(const Shape& images, const Tensor& gradient, const WindowSpec& spec);

}  // namespace opdiff::ops
