#include "gpu/cuda/module/gemm.h"

#include "number/convert.h"

namespace opdiff::cuda {
namespace {

// As much as PyTorch gives cuBLASLt by default, which decides what splits it can choose.
constexpr uint64_t lt_workspace_bytes = uint64_t{1} << 20;

// alpha and beta are untyped pointers, and must have the type that cuBLAS computes in.
template <class Scalar>
void call_cublas(const GemmLayout& layout, const GemmTypes& types, Scalar alpha, Scalar beta,
                 void* c) {
  const auto copy_of = [&](const GemmOperand& x) {
    return x.packed || x.elements.dtype != types.operands ? converted(x, types.operands) : nullptr;
  };
  const Buffer first_copy = copy_of(layout.first);
  const Buffer second_copy = copy_of(layout.second);
  const void* a = first_copy ? first_copy.get() : layout.first.elements.data;
  const void* b = second_copy ? second_copy.get() : layout.second.elements.data;
  const cublasOperation_t a_order = layout.first.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const cublasOperation_t b_order = layout.second.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const cudaDataType in = cuda_type(types.operands);
  const cudaDataType out = cuda_type(types.result);
  cublasHandle_t cublas = context().cublas;
  check(cublasSetMathMode(cublas, types.math), "setting cuBLAS's math mode");
  if (layout.batches == 1) {
    check(cublasGemmEx_64(cublas, a_order, b_order, layout.m, layout.n, layout.k, &alpha, a, in,
                          layout.first.leading, b, in, layout.second.leading, &beta, c, out,
                          layout.m, types.compute, CUBLAS_GEMM_DEFAULT),
          "calling cublasGemmEx_64");
  } else {
    check(cublasGemmStridedBatchedEx_64(
              cublas, a_order, b_order, layout.m, layout.n, layout.k, &alpha, a, in,
              layout.first.leading, layout.first.batch_stride, b, in, layout.second.leading,
              layout.second.batch_stride, &beta, c, out, layout.m, layout.m * layout.n,
              layout.batches, types.compute, CUBLAS_GEMM_DEFAULT),
          "calling cublasGemmStridedBatchedEx_64");
  }
}

template <class Handle>
using LtOwner = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

LtOwner<cublasLtMatrixLayout_t> describe(const LtMatrix& x) {
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, x.type, x.rows, x.columns, x.rows),
        "describing a matrix");
  return {layout, cublasLtMatrixLayoutDestroy};
}

LtOwner<cublasLtMatmulDesc_t> describe(const LtMatrix& a, const LtMatrix& b,
                                       cublasComputeType_t compute, const void* bias,
                                       bool sums_fast) {
  cublasLtMatmulDesc_t created = nullptr;
  check(cublasLtMatmulDescCreate(&created, compute, CUDA_R_32F), "describing a product");
  LtOwner<cublasLtMatmulDesc_t> product(created, cublasLtMatmulDescDestroy);
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check(cublasLtMatmulDescSetAttribute(created, attribute, static_cast<const void*>(&value),
                                         sizeof value),
          "describing a product");
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, int32_t{a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N});
  set(CUBLASLT_MATMUL_DESC_TRANSB, int32_t{b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N});
  if (sums_fast) set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t{1});
  if (bias != nullptr) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t{CUBLASLT_EPILOGUE_BIAS});
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }
  return product;
}

LtOwner<cublasLtMatmulPreference_t> usual_preference() {
  cublasLtMatmulPreference_t created = nullptr;
  check(cublasLtMatmulPreferenceCreate(&created), "describing a workspace");
  LtOwner<cublasLtMatmulPreference_t> preference(created, cublasLtMatmulPreferenceDestroy);
  check(cublasLtMatmulPreferenceSetAttribute(created, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                             &lt_workspace_bytes, sizeof lt_workspace_bytes),
        "describing a workspace");
  return preference;
}

}  // namespace

cudaDataType cuda_type(DType type) {
  switch (type) {
    case DType::f16: return CUDA_R_16F;
    case DType::bf16: return CUDA_R_16BF;
    case DType::f32: return CUDA_R_32F;
    default: return CUDA_R_64F;
  }
}

Buffer converted(const Strided& x, DType type) {
  Buffer buffer = allocate(x.size() * size_of(type));
  const Strided out{buffer.get(), type, 1, {x.size()}, {1}};
  cast(&x, &out);
  return buffer;
}

Buffer converted(const GemmOperand& operand, DType type) {
  const Strided& x = operand.elements;
  // A transposed operand stays so, since cuBLAS has other kernels for it.
  return converted(operand.packed ? x : Strided{x.data, x.dtype, 1, {x.size()}, {1}}, type);
}

void fill_with_nan(void* data, int64_t bytes) {
  check(cudaMemsetAsync(data, 0xff, bytes, context().stream), "filling a product with NaN");
}

void gemm(const GemmLayout& layout, const GemmTypes& types, double alpha, double beta, void* c) {
  if (beta == 0) fill_with_nan(c, layout.batches * layout.m * layout.n * size_of(types.result));
  if (types.compute == CUBLAS_COMPUTE_64F) return call_cublas(layout, types, alpha, beta, c);
  if (types.compute == CUBLAS_COMPUTE_16F)
    return call_cublas(layout, types, to_half(alpha), to_half(beta), c);
  call_cublas(layout, types, static_cast<float>(alpha), static_cast<float>(beta), c);
}

bool lt_gemm(const LtMatrix& a, const LtMatrix& b, const LtMatrix& d, cublasComputeType_t compute,
             float alpha, const void* bias, bool sums_fast) {
  const auto product = describe(a, b, compute, bias, sums_fast);
  const auto first = describe(a);
  const auto second = describe(b);
  const auto result = describe(d);
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      context().cublas_lt, product.get(), first.get(), second.get(), result.get(), result.get(),
      usual_preference().get(), 1, &best, &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
  check(status, "choosing a kernel of cuBLASLt");
  if (found == 0) return false;
  const Buffer workspace = allocate(lt_workspace_bytes);
  const float beta = 0;
  check(cublasLtMatmul(context().cublas_lt, product.get(), &alpha, a.data, first.get(), b.data,
                       second.get(), &beta, d.data, result.get(), d.data, result.get(), &best.algo,
                       workspace.get(), lt_workspace_bytes, context().stream),
        "calling cublasLtMatmul");
  return true;
}

}  // namespace opdiff::cuda
