#include <cublas_v2.h>

#include <array>

#include "test/standin/device.h"
#include "test/standin/product.h"

struct cublasContext {
  cudaStream_t stream = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

using namespace standin;

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->math = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetProperty(libraryPropertyType part, int* value) {
  *value = std::array{13, 0, 1}.at(part);
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t status) {
  return std::array{"success", "not initialized", "allocation failed", "invalid value",
                    "not supported"}
      .at(status);
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t a_order, cublasOperation_t b_order, int64_t m,
    int64_t n, int64_t k, const void* alpha, const void* a, cudaDataType a_type, int64_t lda,
    long long a_stride, const void* b, cudaDataType b_type, int64_t ldb, long long b_stride,
    const void* beta, void* c, cudaDataType c_type, int64_t ldc, long long c_stride,
    int64_t batches, cublasComputeType_t compute, cublasGemmAlgo_t) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (a_type == CUDA_R_8F_E4M3) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (on_device(alpha, 1)) return CUBLAS_STATUS_INVALID_VALUE;
  cudaDataType scalars = compute == CUBLAS_COMPUTE_16F ? CUDA_R_16F : CUDA_R_32F;
  if (compute == CUBLAS_COMPUTE_64F) scalars = CUDA_R_64F;
  return submit({{a, a_type, a_order == CUBLAS_OP_T, m, k, lda, a_stride},
                 {b, b_type, b_order == CUBLAS_OP_T, k, n, ldb, b_stride},
                 {c, c_type, false, m, n, ldc, c_stride},
                 c,
                 batches,
                 compute,
                 load(alpha, scalars, 0),
                 load(beta, scalars, 0),
                 handle->math == CUBLAS_DEFAULT_MATH},
                handle->stream);
}
