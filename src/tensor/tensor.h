#pragma once

#include <memory>
#include <vector>

#include "tensor/array.h"
#include "tensor/backend.h"
#include "tensor/list_items.h"

namespace opdiff {

struct TensorList {
  DType dtype;
  std::optional<Shape> item_shape;
  bool grows;  // to take an item beyond its end
  ListItems items;
};

// A shared, strided view of a backend's memory. Only the code that allocated it writes to it.
// A default Tensor is absent: an optional input that was left out, or a result that was never made.
class Tensor {
 public:
  Tensor() = default;
  // Dense and uninitialised.
  Tensor(Backend& backend, DType dtype, Shape shape);
  // Uploads.
  Tensor(Backend& backend, const Array& array);

  // An empty tensor that carries a list.
  Tensor(Backend& backend, std::shared_ptr<const TensorList> list);
  // Absent, because it lies on the side of a Switch that was not taken.
  static Tensor dead();

  explicit operator bool() const { return backend_ != nullptr; }

  bool is_dead() const { return dead_; }
  const std::shared_ptr<const TensorList>& list() const { return list_; }

  Backend& backend() const { return *backend_; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Ints& strides() const { return strides_; }
  int64_t rank() const { return std::ssize(shape_); }
  int64_t size() const { return element_count(shape_); }
  // `axis` may count from the end.
  int64_t size(int64_t axis) const { return shape_[resolve_axis(axis, rank())]; }
  bool is_dense() const;
  bool is_aligned() const;

  // A format known to hold every element, which saves rounding twice.
  Format format() const { return format_; }
  Tensor known_to_fit(Format format) const;

  // The input of the running op that it is made of, if a recipe takes that for a weight. Views and
  // dense copies keep the mark.
  std::optional<uint8_t> weight() const { return weight_; }
  Tensor as_weight(std::optional<uint8_t> input) const;

  // The same memory, `offset` elements on.
  Tensor restrided(Shape shape, Ints strides, int64_t offset = 0) const;

  // The same floats in another float type, and perhaps rounded, but converted only as far as they
  // are read. Views of it are deferred too, so a large weight can be read a tile at a time.
  Tensor deferred(DType dtype, std::optional<Format> rounding = std::nullopt) const;
  bool is_deferred() const { return stored_type_.has_value(); }
  std::optional<Format> deferred_rounding() const { return rounding_; }
  // The elements as they lie in memory, with no conversion.
  Tensor stored() const;
  // Not deferred.
  Tensor settled() const;

  // These two convert a deferred tensor. The view is valid as long as this object is.
  View view() const;
  Array download() const;

 private:
  Backend* backend_ = nullptr;
  DType dtype_ = DType::f32;
  Format format_ = Format::fp64;
  bool dead_ = false;
  std::optional<uint8_t> weight_;
  std::optional<DType> stored_type_;
  std::optional<Format> rounding_;
  Shape shape_;
  Ints strides_;
  std::shared_ptr<std::byte> data_;
  std::shared_ptr<const TensorList> list_;
  mutable std::shared_ptr<const Tensor> viewed_;
};

using Tensors = std::vector<Tensor>;

Tensor list_holding(Backend& backend, DType dtype, std::span<const Tensor> items);

// These copy only where no view can express the result.
Tensor dense(const Tensor& x);
Tensor moved_to(Backend& backend, const Tensor& x);
Tensor reshape(const Tensor& x, Shape shape);
Tensor broadcast_to(const Tensor& x, const Shape& shape);
Tensor permute(const Tensor& x, IntSpan order);
Tensor move_axis(const Tensor& x, int64_t from, int64_t to);
Tensor insert_axis(const Tensor& x, int64_t axis);
// `count` entries of an axis from `start` on.
Tensor narrow(const Tensor& x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
// One entry of an axis, which is dropped.
Tensor entry(const Tensor& x, int64_t axis, int64_t index);
Tensor flip(const Tensor& x, int64_t axis);
// [all before the axis, the axis, all after it]
Tensor around_axis(const Tensor& x, int64_t axis);

}  // namespace opdiff
