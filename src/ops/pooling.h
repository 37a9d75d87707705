#pragma once

#include "ops/window.h"

namespace opdiff::ops {

Tensor max_pool(const Tensor& images, const WindowSpec& spec);

// Where in the flattened images each maximum lies.
Tensor max_pool_indices(const Tensor& images, const WindowSpec& spec, bool column_major);

Tensor sum_pool(const Tensor& images, const WindowSpec& spec);
Tensor average_pool(const Tensor& images, const WindowSpec& spec, bool count_padding);

}  // namespace opdiff::ops
