#include "ops/movement/list.h"

#include <algorithm>

#include "core/error.h"
#include "ops/math/arithmetic.h"

namespace opdiff::ops {
namespace {

constexpr int64_t longest_list = ListItems::most;

Tensor carried(Backend& backend, TensorList list) {
  return {backend, std::make_shared<const TensorList>(std::move(list))};
}

void set_size(TensorList& list, int64_t size) {
  if (size < 0) throw OpError("a list cannot have {} items", size);
  if (size > longest_list) throw UnsupportedError("a list of over {} items", longest_list);
  list.items.resize(size);
}

void set_item(TensorList& list, int64_t index, const Tensor& item) {
  if (list.grows && index >= list.items.size()) {
    set_size(list, std::min(index, longest_list) + 1);
  }
  if (index < 0 || index >= list.items.size()) {
    throw OpError("a list of {} has no item {}", list.items.size(), index);
  }
  list.items.set(index, std::make_shared<const Tensor>(item));
}

// What is known of the shape, from the list, the caller or any item that is set.
Shape shape_of_unset(const TensorList& list, const std::optional<Shape>& asked) {
  std::vector<Shape> known;
  if (asked) known.push_back(*asked);
  if (list.item_shape) known.push_back(*list.item_shape);
  if (const ListItems::Item set = list.items.any()) known.push_back(set->shape());
  Shape shape = known.empty() ? Shape() : known.front();
  for (const Shape& other : known) {
    for (size_t axis = 0; axis < std::min(shape.size(), other.size()); ++axis) {
      if (shape[axis] < 0) shape[axis] = other[axis];
    }
  }
  return shape;
}

Tensor zeros_for(const Tensor& list, const Shape& shape) {
  const DType dtype = list_of(list).dtype;
  return widened(
      list.backend(),
      full(list.backend(), is_float(dtype) && dtype != DType::f64 ? DType::f32 : dtype, shape, 0));
}

}  // namespace

Tensor new_list(Backend& backend, const TensorList& blank, int64_t size) {
  return resized_list(carried(backend, blank), size);
}

const TensorList& list_of(const Tensor& list) {
  if (list.list() == nullptr) throw OpError("it takes a list, but got {}", to_string(list.shape()));
  return *list.list();
}

int64_t list_size(const Tensor& list) { return list_of(list).items.size(); }

Tensor resized_list(const Tensor& list, int64_t size) {
  TensorList result = list_of(list);
  set_size(result, size);
  return carried(list.backend(), std::move(result));
}

Tensor list_item(const Tensor& list, int64_t index, const std::optional<Shape>& shape) {
  if (index < 0 || index >= list_size(list)) {
    throw OpError("a list of {} has no item {}", list_size(list), index);
  }
  const ListItems::Item item = list_of(list).items[index];
  if (item) return widened(list.backend(), *item);
  const Shape sizes = shape_of_unset(list_of(list), shape);
  if (std::ranges::count(sizes, -1) > 0) {
    throw OpError("item {} was never set, and its shape {} is open", index, to_string(sizes));
  }
  return zeros_for(list, sizes);
}

Tensor list_gather(const Tensor& list, IntSpan indices, const std::optional<Shape>& shape) {
  Tensors items;
  for (const int64_t index : indices) items.push_back(list_item(list, index, shape));
  if (!items.empty()) return stack(items, 0);
  Shape empty = join(Ints{0}, shape_of_unset(list_of(list), shape));
  std::ranges::replace(empty, -1, 0);
  return zeros_for(list, empty);
}

Tensor list_with(const Tensor& list, int64_t index, const Tensor& item) {
  TensorList result = list_of(list);
  set_item(result, index, item);
  return carried(list.backend(), std::move(result));
}

Tensor list_inserting(const Tensor& list, int64_t index, const Tensor& item) {
  if (index < 0 || index > list_size(list))
    throw OpError("a list of {} has no place {}", list_size(list), index);
  TensorList result = list_of(list);
  if (result.items.size() == longest_list)
    throw UnsupportedError("a list of over {} items", longest_list);
  result.items.insert(index, std::make_shared<const Tensor>(item));
  return carried(list.backend(), std::move(result));
}

Tensor list_without(const Tensor& list, int64_t index) {
  if (index < 0 || index >= list_size(list))
    throw OpError("a list of {} has no item {}", list_size(list), index);
  TensorList result = list_of(list);
  result.items.erase(index);
  return carried(list.backend(), std::move(result));
}

Tensor list_scatter(const Tensor& list, IntSpan indices, const Tensor& items) {
  if (items.size(0) != std::ssize(indices)) {
    throw OpError("{} indices do not fit {}", indices.size(), to_string(items.shape()));
  }
  TensorList result = list_of(list);
  if (indices.empty()) result.item_shape = Shape(items.shape().begin() + 1, items.shape().end());
  for (int64_t at = 0; at < std::ssize(indices); ++at)
    set_item(result, indices[at], entry(items, 0, at));
  return carried(list.backend(), std::move(result));
}

Tensor zeroed_list(const Tensor& list) {
  TensorList result = list_of(list);
  for (const int64_t index : result.items.changed_from({})) {
    const Tensor item = *result.items[index];
    set_item(result, index,
             item.list() ? zeroed_list(item) : broadcast_to(scalar_like(item, 0), item.shape()));
  }
  return carried(list.backend(), std::move(result));
}

Tensor add_lists(const Tensor& a, const Tensor& b) {
  if (list_size(a) != list_size(b)) {
    throw OpError("cannot add lists of {} and {} items", list_size(a), list_size(b));
  }
  TensorList result = list_of(a);
  for (const int64_t index : list_of(b).items.changed_from({})) {
    if (!result.items[index]) {
      result.items.set(index, list_of(b).items[index]);
    } else {
      set_item(result, index, list_item(a, index, {}) + list_item(b, index, {}));
    }
  }
  return carried(a.backend(), std::move(result));
}

}  // namespace opdiff::ops
