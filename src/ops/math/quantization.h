#pragma once

#include "tensor/encoding.h"
#include "tensor/tensor.h"

namespace opdiff::ops {

// The values that a tensor is taken to.
struct Levels {
  DType dtype;
  Encoding encoding;
  bool saturates = true;  // else a small float gives NaN, or inf if it has that
};

// To nearest, ties to even.
Tensor to_small_float(const Tensor& x, Format format, bool saturates);

enum class Toward : uint8_t { up, down, nearest };
Tensor to_power_of_two(const Tensor& x, Toward toward, bool saturates);

// The powers of two that these bytes are the E8M0 codes of.
Tensor scales_of_bytes(const Tensor& bytes);
// An integer keeps its low four bits. A float out of range is undefined, and gives 0.
Tensor to_four_bits(const Tensor& x, Format format);

// Shapes a scale or a zero point so that it broadcasts against x. It has one value, or one for each
// entry of the axis, or one for each block along it. An absent one stays so.
Tensor per_block(const Tensor& parameter, const Tensor& x, int64_t axis, int64_t block = 0);

// `zero` may be absent.
Tensor quantize(const Tensor& x, const Tensor& scale, const Tensor& zero, const Levels& levels);
Tensor dequantize(const Tensor& x, const Tensor& scale, const Tensor& zero);

// x - zero in FP64, where products of small integers are exact and a BLAS takes them.
Tensor centred_exactly(const Tensor& x, const Tensor& zero);

// To uint8, over the range of x and 0. Gives the result, its scale and its zero point.
Tensors quantize_dynamically(const Tensor& x);

// The last axis grows, with the low bits of each byte first.
Tensor unpack_bytes(const Tensor& bytes, int64_t bits, DType type);

}  // namespace opdiff::ops
