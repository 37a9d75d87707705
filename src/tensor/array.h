#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/shape.h"
#include "number/convert.h"
#include "number/dtype.h"

namespace opdiff {

// Of two codes in a byte, the first has the low bits.
float packed_value(Format format, const std::byte* codes, int64_t index);

// A dense, immutable tensor in host memory. It may point into a mapped file, and so be unaligned.
struct Array {
  DType dtype = DType::f32;
  Shape shape;
  std::shared_ptr<const std::byte> data;
  // An empty array may carry a sequence.
  std::shared_ptr<const std::vector<Array>> items;
  // A model's weights of eight bits or fewer stay as its file has them: `data` holds codes of this
  // format. They are unpacked for each op that reads them.
  std::optional<Format> packing;

  int64_t size() const { return element_count(shape); }
  int64_t bytes() const {
    return packing ? ceil_div(size() * traits(*packing).bits, 8) : size() * size_of(dtype);
  }

  template <class T>
  T at(int64_t index) const {
    if (packing) return convert<T>(packed_value(*packing, data.get(), index));
    return visit(dtype, [&](auto element) {
      std::memcpy(&element, data.get() + index * size_of(dtype), sizeof element);
      return convert<T>(element);
    });
  }

  template <class T>
  std::vector<T> values() const {
    std::vector<T> result(size());
    for (int64_t index = 0; index < std::ssize(result); ++index) result[index] = at<T>(index);
    return result;
  }
};

// Takes over the elements' memory.
template <class T>
Array make_array(DType dtype, Shape shape, std::vector<T> elements) {
  const auto owner = std::make_shared<std::vector<T>>(std::move(elements));
  return {dtype, std::move(shape), {owner, reinterpret_cast<const std::byte*>(owner->data())}};
}

template <class T>
Array make_array(Shape shape, std::vector<T> elements) {
  return make_array(dtype_of<T>(), std::move(shape), std::move(elements));
}

// Fills an array with `element(index)`, converted to `dtype`.
template <class Function>
Array generate_array(DType dtype, const Shape& shape, Function element) {
  const int64_t count = element_count(shape);
  std::vector<std::byte> bytes(count * size_of(dtype));
  visit(dtype, [&]<class T>(T value) {
    for (int64_t index = 0; index < count; ++index) {
      value = convert<T>(element(index));
      std::memcpy(&bytes[index * sizeof value], &value, sizeof value);
    }
  });
  return make_array(dtype, shape, std::move(bytes));
}

Array make_sequence(DType dtype, std::vector<Array> items);

// Of a shape from a file. Throws InputError if no memory could hold it.
int64_t checked_bytes(const Shape& shape, DType dtype);

// Wraps elements from a file, where any byte but 0 is a true boolean.
Array adopt_array(DType dtype, Shape shape, std::shared_ptr<const std::byte> data);

Array convert_array(const Array& array, DType dtype);

struct Changes {
  int64_t count = 0;
  double largest = 0;  // infinite where only one is NaN
};

// The arrays have one size. NaN equals NaN, whatever its payload.
Changes changes_between(const Array& a, const Array& b);

}  // namespace opdiff
