#include "tensor/tensor.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "tensor/encoding.h"
#include "tensor/large/host_kernels.h"
#include "tensor/primitives.h"

namespace opdiff {

Tensor::Tensor(Backend& backend, DType dtype, Shape shape)
    : backend_(&backend),
      dtype_(dtype),
      format_(format_of(dtype)),
      shape_(std::move(shape)),
      data_(backend.allocate(size() * size_of(dtype))) {
  strides_ = dense_strides(shape_);
}

Tensor::Tensor(Backend& backend, const Array& array)
    : backend_(&backend),
      dtype_(array.dtype),
      format_(format_of(array.dtype)),
      shape_(array.shape),
      data_(backend.upload(unpacked(array).data, size() * size_of(dtype_))) {
  strides_ = dense_strides(shape_);
}

Tensor::Tensor(Backend& backend, std::shared_ptr<const TensorList> list)
    : Tensor(backend, backend.real(), {0}) {
  list_ = std::move(list);
}

Tensor Tensor::dead() {
  Tensor result;
  result.dead_ = true;
  return result;
}

bool Tensor::is_dense() const {
  int64_t expected = 1;
  bool in_order = true;
  for (int64_t axis = rank() - 1; axis >= 0; --axis) {
    in_order &= shape_[axis] == 1 || strides_[axis] == expected;
    expected *= shape_[axis];
  }
  return in_order || expected == 0;
}

bool Tensor::is_aligned() const {
  return is_deferred() || reinterpret_cast<uintptr_t>(data_.get()) % size_of(dtype_) == 0;
}

Tensor Tensor::known_to_fit(Format format) const {
  Tensor result = *this;
  if (contains(format_, format)) result.format_ = format;
  return result;
}

Tensor Tensor::as_weight(std::optional<uint8_t> input) const {
  Tensor result = *this;
  result.weight_ = input;
  return result;
}

Tensor Tensor::restrided(Shape shape, Ints strides, int64_t offset) const {
  if (element_count(shape) == 0) offset = 0;
  Tensor result;
  result.backend_ = backend_;
  result.dtype_ = dtype_;
  result.format_ = format_;
  result.weight_ = weight_;
  result.stored_type_ = stored_type_;
  result.rounding_ = rounding_;
  result.shape_ = std::move(shape);
  result.strides_ = std::move(strides);
  result.data_ = {data_, data_.get() + offset * size_of(stored_type_.value_or(dtype_))};
  return result;
}

Tensor Tensor::deferred(DType dtype, std::optional<Format> rounding) const {
  if (rounding && contains(*rounding, format_)) rounding.reset();
  if (rounding && rounding_) return settled().deferred(dtype, rounding);
  Tensor result = restrided(shape_, strides_);
  result.stored_type_ = stored_type_.value_or(dtype_);
  result.dtype_ = dtype;
  if (rounding) result.rounding_ = result.format_ = *rounding;
  return result.known_to_fit(format_of(dtype));
}

Tensor Tensor::stored() const {
  if (!stored_type_) return *this;
  Tensor result = restrided(shape_, strides_);
  result.dtype_ = *stored_type_;
  if (rounding_) result.format_ = format_of(*stored_type_);
  result.stored_type_.reset();
  result.rounding_.reset();
  return result;
}

Tensor Tensor::settled() const {
  if (!is_deferred()) return *this;
  // What is broadcast is converted once.
  Shape once = shape_;
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (strides_[axis] == 0) once[axis] = std::min<int64_t>(once[axis], 1);
  }
  Tensor x = stored().restrided(once, strides_);
  // A double is rounded before it is cut to FP32, which would round twice.
  if (rounding_) x = round_to({*rounding_}, x.dtype() == DType::f64 ? x : cast(x, dtype_)).tensor;
  x = aligned(dense(cast(x, dtype_))).known_to_fit(format_);
  return broadcast_to(x, shape_).as_weight(weight_);
}

View Tensor::view() const {
  if (!is_deferred()) return {data_.get(), dtype_, shape_, strides_};
  if (!viewed_) viewed_ = std::make_shared<const Tensor>(settled());
  return viewed_->view();
}

Array Tensor::download() const {
  if (is_deferred() && !rounding_ && backend_->is_device())
    return convert_array(stored().download(), dtype_);
  if (is_deferred()) return settled().download();
  return {dtype_, shape_, backend_->download(dense(*this).data_, size() * size_of(dtype_))};
}

Tensor list_holding(Backend& backend, DType dtype, std::span<const Tensor> items) {
  TensorList list{dtype};
  for (const Tensor& item : items)
    list.items.insert(list.items.size(), std::make_shared<const Tensor>(item));
  return {backend, std::make_shared<const TensorList>(std::move(list))};
}

Tensor dense(const Tensor& x) {
  if (x.is_dense()) return x;
  const Tensor result(x.backend(), x.dtype(), x.shape());
  x.backend().copy(x.view(), result.view());
  return result.known_to_fit(x.format()).as_weight(x.weight());
}

Tensor moved_to(Backend& backend, const Tensor& x) {
  if (&x.backend() == &backend) return x;
  if (x.list()) return {backend, x.list()};
  if (x.is_deferred() && HostKernels::of(backend) != nullptr &&
      HostKernels::of(x.backend()) != nullptr)
    return moved_to(backend, x.stored()).deferred(x.dtype(), x.deferred_rounding());
  return Tensor(backend, x.download()).known_to_fit(x.format());
}

Tensor reshape(const Tensor& x, Shape shape) {
  if (element_count(shape) != x.size()) {
    throw OpError("cannot reshape {} to {}", to_string(x.shape()), to_string(shape));
  }
  Ints strides = dense_strides(shape);
  return dense(x).restrided(std::move(shape), std::move(strides));
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (broadcast_shapes(x.shape(), shape) != shape) {
    throw OpError("shape {} does not broadcast to {}", to_string(x.shape()), to_string(shape));
  }
  Ints strides(shape.size(), 0);
  const int64_t added = std::ssize(shape) - x.rank();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) != 1) strides[added + axis] = x.strides()[axis];
  }
  return x.restrided(shape, std::move(strides));
}

Tensor permute(const Tensor& x, IntSpan order) {
  if (!std::ranges::is_permutation(order, iota(0, x.rank()))) {
    throw OpError("{} is not an order of the axes of {}", to_string(order), to_string(x.shape()));
  }
  Shape shape;
  Ints strides;
  for (const int64_t axis : order) {
    shape.push_back(x.shape()[axis]);
    strides.push_back(x.strides()[axis]);
  }
  return x.restrided(std::move(shape), std::move(strides));
}

Tensor move_axis(const Tensor& x, int64_t from, int64_t to) {
  from = resolve_axis(from, x.rank());
  Ints order = iota(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + resolve_axis(to, x.rank()), from);
  return permute(x, order);
}

Tensor insert_axis(const Tensor& x, int64_t axis) {
  axis = resolve_axis(axis, x.rank() + 1);
  Shape shape = x.shape();
  Ints strides = x.strides();
  shape.insert(shape.begin() + axis, 1);
  strides.insert(strides.begin() + axis, 1);
  return x.restrided(std::move(shape), std::move(strides));
}

Tensor narrow(const Tensor& x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  axis = resolve_axis(axis, x.rank());
  const int64_t size = x.size(axis);
  const auto inside = [&](int64_t index) { return index >= 0 && index < size; };
  if (count < 0 || count > size ||
      (count > 0 && !(inside(start) && inside(start + (count - 1) * step)))) {
    throw OpError("axis {} of {} has no {} entries from {} on", axis, to_string(x.shape()), count,
                  start);
  }
  Shape shape = x.shape();
  Ints strides = x.strides();
  const int64_t offset = count > 0 ? start * strides[axis] : 0;
  shape[axis] = count;
  if (count > 1) strides[axis] *= step;
  return x.restrided(std::move(shape), std::move(strides), offset);
}

Tensor entry(const Tensor& x, int64_t axis, int64_t index) {
  const Tensor front = move_axis(narrow(x, axis, index, 1), axis, 0);
  return front.restrided({front.shape().begin() + 1, front.shape().end()},
                         {front.strides().begin() + 1, front.strides().end()});
}

Tensor flip(const Tensor& x, int64_t axis) {
  return narrow(x, axis, x.size(axis) - 1, x.size(axis), -1);
}

Tensor around_axis(const Tensor& x, int64_t axis) {
  axis = resolve_axis(axis, x.rank());
  const IntSpan shape = x.shape();
  return reshape(
      x, {element_count(shape.first(axis)), shape[axis], element_count(shape.subspan(axis + 1))});
}

}  // namespace opdiff
