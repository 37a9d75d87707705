#include <cublasLt.h>

#include <cstring>

#include "test/standin/device.h"
#include "test/standin/product.h"

struct cublasLtContext {};
struct cublasLtMatmulPreferenceOpaque_t {};

struct cublasLtMatrixLayoutOpaque_t {
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t leading;

  standin::Matrices at(const void* data, int32_t operation) const {
    const bool turned = operation == CUBLAS_OP_T;
    return {data, type, turned, turned ? columns : rows, turned ? rows : columns, leading, 1};
  }
};

// Each attribute has the size that the manual gives it.
struct cublasLtMatmulDescOpaque_t {
  cublasComputeType_t compute;
  int32_t a_order = CUBLAS_OP_N;
  int32_t b_order = CUBLAS_OP_N;
  int8_t is_fast = 0;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

namespace {

template <class Handle, class... Members>
cublasStatus_t create(Handle** handle, Members... members) {
  *handle = new Handle{members...};
  return CUBLAS_STATUS_SUCCESS;
}

template <class Handle>
cublasStatus_t destroy(Handle* handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

template <class Member>
cublasStatus_t assign(Member& member, const void* value, size_t bytes) {
  if (bytes != sizeof member) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(static_cast<void*>(&member), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

// What the heuristic assumes of a pointer unless it is told otherwise.
bool is_aligned(const void* data) { return reinterpret_cast<uintptr_t>(data) % 256 == 0; }

}  // namespace

using namespace standin;

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(handle); }

cublasStatus_t cublasLtGetProperty(libraryPropertyType part, int* value) {
  const cublasStatus_t status = cublasGetProperty(part, value);
  if (part == MINOR_VERSION && has_fault("other-lt")) ++*value;
  return status;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return create(layout, type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading);
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t compute,
                                        cudaDataType scalars) {
  return scalars == CUDA_R_32F ? create(product, compute) : CUBLAS_STATUS_NOT_SUPPORTED;
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) { return destroy(product); }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return assign(product->a_order, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return assign(product->b_order, value, bytes);
    case CUBLASLT_MATMUL_DESC_FAST_ACCUM: return assign(product->is_fast, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(product->epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: break;
  }
  return assign(product->bias, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy(preference);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t,
                                                    cublasLtMatmulPreferenceAttributes_t,
                                                    const void* value, size_t bytes) {
  uint64_t workspace = 0;
  return assign(workspace, value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  const auto fills_words = [](cublasLtMatrixLayout_t x) {
    return x->rows * bytes_of(x->type) % 16 == 0;
  };
  const bool suits_fp8 = product->a_order == CUBLAS_OP_T && product->b_order == CUBLAS_OP_N &&
                         fills_words(a) && fills_words(b) && fills_words(d);
  if (!is_supported(product->compute, a->type, d->type) ||
      (a->type == CUDA_R_8F_E4M3 && !suits_fp8))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  *found = has_fault("no-lt-kernel") ? 0 : 1;
  results->algo.is_chosen = *found > 0;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t product, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const bool has_bias = product->epilogue == CUBLASLT_EPILOGUE_BIAS;
  if (!algorithm->is_chosen || c != d || !is_aligned(a) || !is_aligned(b) || !is_aligned(d) ||
      !on_device(workspace, workspace_bytes) || has_bias != (product->bias != nullptr))
    return CUBLAS_STATUS_INVALID_VALUE;
  counts().bias_epilogues += has_bias ? 1 : 0;
  counts().fp8_products += a_layout->type == CUDA_R_8F_E4M3 ? 1 : 0;
  counts().fast_fp8_products += product->is_fast != 0 ? 1 : 0;
  return submit({a_layout->at(a, product->a_order), b_layout->at(b, product->b_order),
                 d_layout->at(d, CUBLAS_OP_N), d, 1, product->compute, load(alpha, CUDA_R_32F, 0),
                 load(beta, CUDA_R_32F, 0), true, product->bias},
                stream);
}
