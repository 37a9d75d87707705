#pragma once

// The sizes and strides of a cuBLAS call, as plain data that can be tested with no GPU.

#include "gpu/cuda/module_api.h"

namespace opdiff::cuda {

struct GemmOperand {
  Strided elements;
  bool packed;  // cuBLAS reads a dense copy of the elements, not where they lie
  bool transposed;
  int64_t leading;
  int64_t batch_stride;
};

// In cuBLAS's terms, which are column-major. A row-major matrix reads there as its transpose, and
// (AB)' = B'A', so cuBLAS's first operand is our second.
struct GemmLayout {
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t batches;
  GemmOperand first;
  GemmOperand second;
};

// Whether the batch axes step through memory as one axis of this stride would.
inline bool has_batch_stride(const Strided& x, int64_t stride) {
  for (int axis = x.rank - 3; axis >= 0; stride *= x.shape[axis--]) {
    if (x.shape[axis] != 1 && x.strides[axis] != stride) return false;
  }
  return true;
}

// `rows` exceeds the operand's own when its batch is taken as one tall matrix.
inline GemmOperand gemm_operand(const Strided& x, int64_t rows) {
  const int64_t own_rows = x.shape[x.rank - 2];
  const int64_t columns = x.shape[x.rank - 1];
  const auto laid_out = [&](int64_t row_stride, int64_t column_stride) {
    return has_batch_stride(x, own_rows * columns) &&
           (own_rows == 1 || x.strides[x.rank - 2] == row_stride) &&
           (columns == 1 || x.strides[x.rank - 1] == column_stride);
  };
  const bool by_rows = laid_out(columns, 1);
  const bool by_columns = !by_rows && rows == own_rows && laid_out(1, rows);
  return {x, !by_rows && !by_columns, by_columns, by_columns ? rows : columns, rows * columns};
}

// For a [batch..., m, k] by b [batch..., k, n], into a dense result. No size is zero.
inline GemmLayout gemm_layout(const Strided& a, Strided b) {
  int64_t rows = a.shape[a.rank - 2];
  const int64_t depth = a.shape[a.rank - 1];
  int64_t batches = a.size() / (rows * depth);
  // The manual forbids a batch stride of 0. With one b for all, the batch is one taller product;
  // any other broadcast is packed.
  if (has_batch_stride(b, 0)) {
    rows *= batches;
    batches = 1;
    for (int axis = 0; axis < b.rank - 2; ++axis) b.shape[axis] = 1;
  }
  return {b.shape[b.rank - 1], rows, depth, batches, gemm_operand(b, depth), gemm_operand(a, rows)};
}

}  // namespace opdiff::cuda
