#pragma once

// Ops on the bits of integers. They are exact, and run on the host.

#include <functional>

#include "tensor/tensor.h"

namespace opdiff::ops {

// The operands broadcast.
Tensor combine_bits(const Tensor& a, const Tensor& b,
                    const std::function<int64_t(int64_t, int64_t)>& combine);

// A negative amount, or one beyond the type's width, shifts all bits out.
Tensor shift_bits(const Tensor& x, const Tensor& amounts, DType type, bool leftward);

Tensor reinterpret(const Tensor& x, DType from, DType to);

// Digits go into groups, and the groups into words, each with the least significant first.
struct Packing {
  int64_t axis;
  int64_t radix;
  int64_t group;
  int64_t word_bits;
};
Tensor pack_digits(const Tensor& digits, const Packing& how);
Tensor unpack_digits(const Tensor& words, int64_t count, const Packing& how);

}  // namespace opdiff::ops
