#include "tensor/borrowing.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"

namespace opdiff {

Array borrow_array(const TensorRef& tensor) {
  const Shape& shape = tensor.shape;
  const int64_t bytes = checked_bytes(shape, tensor.type);
  if (!tensor.strides.empty() && tensor.strides.size() != shape.size())
    throw InputError("a tensor of shape {} has strides {}", to_string(shape),
                     to_string(tensor.strides));
  if (tensor.data == nullptr && bytes > 0)
    throw InputError("a tensor of shape {} has no data", to_string(shape));
  const auto* data = static_cast<const std::byte*>(tensor.data);
  const Ints dense = dense_strides(shape);
  bool is_dense = true;
  for (size_t axis = 0; axis < tensor.strides.size(); ++axis)
    is_dense &= shape[axis] == 1 || tensor.strides[axis] == dense[axis];
  if (is_dense && bytes > 0) return adopt_array(tensor.type, shape, {tensor.owner, data});

  const int64_t width = size_of(tensor.type);
  std::vector<std::byte> gathered(bytes);
  Ints index(shape.size());
  for (int64_t at = 0; at < bytes; at += width, next_index(index, shape)) {
    const int64_t from =
        std::inner_product(index.begin(), index.end(), tensor.strides.begin(), int64_t{0});
    std::copy_n(data + from * width, width, gathered.begin() + at);
  }
  return adopt_array(tensor.type, shape, make_array(tensor.type, shape, std::move(gathered)).data);
}

TensorRef lend_array(const Array& array) {
  return {array.data.get(), array.dtype, array.shape, {}, array.data};
}

}  // namespace opdiff
