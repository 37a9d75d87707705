#pragma once

// A stand-in for the part of cuBLAS that the module uses. See cuda_runtime.h.

#include <cuda_runtime.h>

#include <cstdint>

enum cublasStatus_t : uint8_t {
  CUBLAS_STATUS_SUCCESS,
  CUBLAS_STATUS_NOT_INITIALIZED,
  CUBLAS_STATUS_ALLOC_FAILED,
  CUBLAS_STATUS_INVALID_VALUE,
  CUBLAS_STATUS_NOT_SUPPORTED,
};
enum cublasOperation_t : uint8_t { CUBLAS_OP_N, CUBLAS_OP_T };
enum cublasMath_t : uint8_t {
  CUBLAS_DEFAULT_MATH,
  CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION
};
enum cublasGemmAlgo_t : uint8_t { CUBLAS_GEMM_DEFAULT };
enum cudaDataType : uint8_t { CUDA_R_16F, CUDA_R_16BF, CUDA_R_32F, CUDA_R_64F, CUDA_R_8F_E4M3 };
enum libraryPropertyType : uint8_t { MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL };
enum cublasComputeType_t : uint8_t {
  CUBLAS_COMPUTE_16F,
  CUBLAS_COMPUTE_32F,
  CUBLAS_COMPUTE_32F_PEDANTIC,
  CUBLAS_COMPUTE_32F_FAST_TF32,
  CUBLAS_COMPUTE_64F,
};
using cublasHandle_t = struct cublasContext*;

cublasStatus_t cublasCreate(cublasHandle_t* handle);
cublasStatus_t cublasDestroy(cublasHandle_t handle);
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode);
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream);
cublasStatus_t cublasGetProperty(libraryPropertyType part, int* value);
const char* cublasGetStatusString(cublasStatus_t status);

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t a_order, cublasOperation_t b_order, int64_t m,
    int64_t n, int64_t k, const void* alpha, const void* a, cudaDataType a_type, int64_t lda,
    long long a_stride, const void* b, cudaDataType b_type, int64_t ldb, long long b_stride,
    const void* beta, void* c, cudaDataType c_type, int64_t ldc, long long c_stride,
    int64_t batches, cublasComputeType_t compute, cublasGemmAlgo_t algorithm);

inline cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t a_order,
                                      cublasOperation_t b_order, int64_t m, int64_t n, int64_t k,
                                      const void* alpha, const void* a, cudaDataType a_type,
                                      int64_t lda, const void* b, cudaDataType b_type, int64_t ldb,
                                      const void* beta, void* c, cudaDataType c_type, int64_t ldc,
                                      cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx_64(handle, a_order, b_order, m, n, k, alpha, a, a_type, lda, 1,
                                       b, b_type, ldb, 1, beta, c, c_type, ldc, 1, 1, compute,
                                       algorithm);
}
