#include "core/array.h"

#include "core/error.h"

namespace opdiff {

int64_t checked_bytes(const Shape& shape, DType dtype) {
  try {
    return element_count(shape) * size_of(dtype);
  } catch (const Error&) {
    throw InputError("shape {} is impossible", to_string(shape));
  }
}

Array adopt_array(DType dtype, Shape shape, std::shared_ptr<const std::byte> data) {
  const DType stored = dtype == DType::boolean ? DType::u8 : dtype;
  return convert_array({stored, std::move(shape), std::move(data)}, dtype);
}

Array convert_array(const Array& array, DType dtype) {
  if (array.dtype == dtype) return array;
  if (is_float(array.dtype) || is_float(dtype)) {
    return generate_array(dtype, array.shape, [&](int64_t at) { return array.at<double>(at); });
  }
  return generate_array(dtype, array.shape, [&](int64_t at) { return array.at<int64_t>(at); });
}

}  // namespace opdiff
