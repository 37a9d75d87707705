#pragma once

// One call of cuBLAS or cuBLASLt, on operands that are converted for it.

#include "gpu/cuda/module/gemm_layout.h"
#include "gpu/cuda/module/primitives.h"

namespace opdiff::cuda {

struct GemmTypes {
  DType operands;
  DType result;
  cublasComputeType_t compute;
  cublasMath_t math;
};

cudaDataType cuda_type(DType type);

// A dense copy in this type, which the values fit.
Buffer converted(const Strided& x, DType type);
// The same, in the order that the layout gives for it.
Buffer converted(const GemmOperand& operand, DType type);

// All ones is NaN in every float type. With beta = 0 it is never read, and so it shows whatever
// cuBLAS leaves unwritten.
void fill_with_nan(void* data, int64_t bytes);

// c = alpha * product + beta * c
void gemm(const GemmLayout& layout, const GemmTypes& types, double alpha, double beta, void* c);

// Column-major, as it is stored.
struct LtMatrix {
  void* data;
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  bool transposed = false;
};

// d = alpha * a * b + bias, with one bias for each row of d, or none. False if cuBLASLt has no
// kernel for it.
bool lt_gemm(const LtMatrix& a, const LtMatrix& b, const LtMatrix& d, cublasComputeType_t compute,
             float alpha, const void* bias, bool sums_fast);

}  // namespace opdiff::cuda
