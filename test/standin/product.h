#pragma once

// The arithmetic behind the stand-ins for cuBLAS and cuBLASLt.

#include <cublas_v2.h>

namespace standin {

int64_t bytes_of(cudaDataType type);
double load(const void* data, cudaDataType type, int64_t at);

// Column-major, as seen after its operation.
struct Matrices {
  const void* data;
  cudaDataType type;
  bool transposed;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t stride;

  int64_t offset(int64_t batch, int64_t row, int64_t column) const {
    return batch * stride + (transposed ? column + row * leading : row + column * leading);
  }
  bool is_valid(int64_t batches) const;
};

// out = alpha * a * b + beta * out + bias
struct Product {
  Matrices a;
  Matrices b;
  Matrices c;
  void* out;
  int64_t batches;
  cublasComputeType_t compute;
  double alpha;
  double beta;
  bool may_reduce_narrowly;
  const void* bias = nullptr;
};

// The manual's table of types.
bool is_supported(cublasComputeType_t compute, cudaDataType in, cudaDataType out);

// Checks the arguments, and queues the work.
cublasStatus_t submit(const Product& product, cudaStream_t stream);

}  // namespace standin
