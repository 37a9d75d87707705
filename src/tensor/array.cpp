#include "tensor/array.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/file_mapping.h"
#include "number/halves.h"
#include "tensor/large/double_reader.h"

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

Array make_sequence(DType dtype, std::vector<Array> items) {
  return {dtype, {0}, nullptr, std::make_shared<const std::vector<Array>>(std::move(items))};
}

Array convert_array(const Array& array, DType dtype) {
  if (array.dtype == dtype && !array.packing) return array;
  if (size_of(dtype) == 2 && is_float(dtype)) {
    const Rounder<double> round({format_of(dtype)});
    const auto pack = dtype == DType::f16 ? packed_bits<Half> : packed_bits<BFloat16>;
    std::vector<uint16_t> words(array.size());
    DoubleReader values(array);
    for (int64_t at = 0; at < std::ssize(words); ++at)
      words[at] = pack(static_cast<float>(round(values[at])));
    return make_array(dtype, array.shape, std::move(words));
  }
  if (is_float(array.dtype) || is_float(dtype)) {
    return generate_array(dtype, array.shape, [&](int64_t at) { return array.at<double>(at); });
  }
  return generate_array(dtype, array.shape, [&](int64_t at) { return array.at<int64_t>(at); });
}

Changes changes_between(const Array& a, const Array& b) {
  Changes changes;
  const int64_t size = a.size();
  for (int64_t at = 0; at < size; ++at) {
    const auto x = a.at<double>(at);
    const auto y = b.at<double>(at);
    if (x == y || (std::isnan(x) && std::isnan(y))) continue;
    ++changes.count;
    changes.largest = std::max(changes.largest, std::isnan(x - y) ? HUGE_VAL : std::abs(x - y));
  }
  for (const Array& x : {a, b}) release_pages(x.data, x.bytes());
  return changes;
}

}  // namespace opdiff
