#include "tensor/large/double_reader.h"

#include <algorithm>

#include "core/vectorised.h"
#include "number/halves.h"

namespace opdiff {
namespace {

template <class Word, class Bits>
OPDIFF_VECTORISED void read_floats(const std::byte* from, int64_t size, double* out) {
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, from + i * sizeof bits, sizeof bits);
    out[i] = unpack_word(Word{bits});
  }
}

}  // namespace

void DoubleReader::fill_from(int64_t index) {
  const int64_t size = std::min<int64_t>(std::ssize(block_), array_->size() - index);
  first_ = index;
  end_ = index + size;
  if (array_->packing || !is_float(array_->dtype)) {
    for (int64_t i = 0; i < size; ++i) block_[i] = array_->at<double>(index + i);
    return;
  }
  const std::byte* from = array_->data.get() + index * size_of(array_->dtype);
  switch (array_->dtype) {
    case DType::f16: return read_floats<Half, uint16_t>(from, size, block_.data());
    case DType::bf16: return read_floats<BFloat16, uint16_t>(from, size, block_.data());
    case DType::f32: return read_floats<float, float>(from, size, block_.data());
    default: std::memcpy(block_.data(), from, size * sizeof(double));
  }
}

}  // namespace opdiff
