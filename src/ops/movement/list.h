#pragma once

// Lists of tensors. A list travels inside an empty tensor, and is never changed: each of these
// makes another that shares the items. In a shape, -1 is a size that is not known yet.

#include <memory>
#include <optional>

#include "tensor/tensor.h"

namespace opdiff::ops {

Tensor new_list(Backend& backend, const TensorList& blank, int64_t size);
const TensorList& list_of(const Tensor& list);
int64_t list_size(const Tensor& list);
Tensor resized_list(const Tensor& list, int64_t size);

// `shape` says what the caller knows of the items' shape.
Tensor list_item(const Tensor& list, int64_t index, const std::optional<Shape>& shape);
Tensor list_gather(const Tensor& list, IntSpan indices, const std::optional<Shape>& shape);

Tensor list_with(const Tensor& list, int64_t index, const Tensor& item);
Tensor list_inserting(const Tensor& list, int64_t index, const Tensor& item);
Tensor list_without(const Tensor& list, int64_t index);
// The items are the entries of the first axis.
Tensor list_scatter(const Tensor& list, IntSpan indices, const Tensor& items);

// For gradients.
Tensor zeroed_list(const Tensor& list);
Tensor add_lists(const Tensor& a, const Tensor& b);

}  // namespace opdiff::ops
