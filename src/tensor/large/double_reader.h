#pragma once

#include <array>

#include "tensor/array.h"

namespace opdiff {

// As Array::at<double>, but several times as fast for a loop that goes through the array in order.
class DoubleReader {
 public:
  // The array must outlive it.
  explicit DoubleReader(const Array& array) : array_(&array) {}

  double operator[](int64_t index) {
    if (index < first_ || index >= end_) fill_from(index);
    return block_[index - first_];
  }

 private:
  void fill_from(int64_t index);

  const Array* array_;
  int64_t first_ = 0;
  int64_t end_ = 0;
  std::array<double, 256> block_{};
};

}  // namespace opdiff
