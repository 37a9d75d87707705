#include "gpu/cuda/module/gemm_layout.h"
#include "gpu/cuda/module/primitives.h"
#include "number/convert.h"

namespace opdiff::cuda {
namespace {

struct GemmTypes {
  DType operands;
  DType result;
  cublasComputeType_t compute;
};

GemmTypes gemm_types(DType words, Format operands, Format accumulator) {
  if (words == DType::f64) return {DType::f64, DType::f64, CUBLAS_COMPUTE_64F};
  if (operands == Format::fp16 && accumulator == Format::fp16) {
    return {DType::f16, DType::f16, CUBLAS_COMPUTE_16F};
  }
  // The sums come back in FP32, so that an op adds its bias and then rounds once.
  switch (operands) {
    case Format::fp16: return {DType::f16, DType::f32, CUBLAS_COMPUTE_32F};
    case Format::bf16: return {DType::bf16, DType::f32, CUBLAS_COMPUTE_32F};
    case Format::tf32: return {DType::f32, DType::f32, CUBLAS_COMPUTE_32F_FAST_TF32};
    default: return {DType::f32, DType::f32, CUBLAS_COMPUTE_32F_PEDANTIC};
  }
}

cudaDataType cuda_type(DType type) {
  switch (type) {
    case DType::f16: return CUDA_R_16F;
    case DType::bf16: return CUDA_R_16BF;
    case DType::f32: return CUDA_R_32F;
    default: return CUDA_R_64F;
  }
}

// The values already fit the type.
struct PackBody {
  Strided x;
  DType type;
  void* out;

  __device__ void operator()(int64_t at) const {
    switch (type) {
      case DType::f16: static_cast<Half*>(out)[at] = pack_half(x.at<float>(at)); break;
      case DType::bf16: static_cast<BFloat16*>(out)[at] = pack_bfloat16(x.at<float>(at)); break;
      case DType::f32: static_cast<float*>(out)[at] = x.at<float>(at); break;
      default: static_cast<double*>(out)[at] = x.at<double>(at);
    }
  }
};

// cuBLAS has no 64-bit integers.
struct IntegerProductBody {
  Strided a;
  Strided b;
  int64_t* out;

  __device__ void operator()(int64_t at) const {
    const int64_t m = a.shape[a.rank - 2];
    const int64_t k = a.shape[a.rank - 1];
    const int64_t n = b.shape[b.rank - 1];
    int64_t sum = 0;
    for (int64_t term = 0; term < k; ++term) {
      const int64_t left = a.at<int64_t>(at / n * k + term);
      const int64_t right = b.at<int64_t>((at / n / m * k + term) * n + at % n);
      sum = scalar::combine(Binary::add, sum, scalar::combine(Binary::multiply, left, right));
    }
    out[at] = sum;
  }
};

Buffer packed(const GemmOperand& operand, DType type) {
  if (!operand.packed) return nullptr;
  Buffer buffer = allocate(operand.elements.size() * size_of(type));
  for_each(operand.elements.size(), PackBody{operand.elements, type, buffer.get()});
  return buffer;
}

// alpha and beta are untyped pointers, and must have the type that cuBLAS computes in.
template <class Scalar>
void gemm(cublasHandle_t cublas, const GemmLayout& layout, const GemmTypes& types, Scalar one,
          void* c) {
  const Buffer first_copy = packed(layout.first, types.operands);
  const Buffer second_copy = packed(layout.second, types.operands);
  const void* a = first_copy ? first_copy.get() : layout.first.elements.data;
  const void* b = second_copy ? second_copy.get() : layout.second.elements.data;
  const cublasOperation_t a_order = layout.first.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const cublasOperation_t b_order = layout.second.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const cudaDataType in = cuda_type(types.operands);
  const cudaDataType out = cuda_type(types.result);
  const Scalar zero{};
  if (layout.batches == 1) {
    check(cublasGemmEx_64(cublas, a_order, b_order, layout.m, layout.n, layout.k, &one, a, in,
                          layout.first.leading, b, in, layout.second.leading, &zero, c, out,
                          layout.m, types.compute, CUBLAS_GEMM_DEFAULT),
          "cublasGemmEx_64");
  } else {
    check(cublasGemmStridedBatchedEx_64(
              cublas, a_order, b_order, layout.m, layout.n, layout.k, &one, a, in,
              layout.first.leading, layout.first.batch_stride, b, in, layout.second.leading,
              layout.second.batch_stride, &zero, c, out, layout.m, layout.m * layout.n,
              layout.batches, types.compute, CUBLAS_GEMM_DEFAULT),
          "cublasGemmStridedBatchedEx_64");
  }
  check(cudaDeviceSynchronize(), "running a cuBLAS product");
}

}  // namespace

void check(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Failure(status == CUBLAS_STATUS_ALLOC_FAILED ? Status::out_of_memory : Status::failed,
                std::string(doing) + ": " + cublasGetStatusString(status));
}

void matmul(Context* context, Format operands, Format accumulator, const Strided* a,
            const Strided* b, const Strided* out) {
  if (out->dtype == DType::i64) {
    return for_each(out->size(), IntegerProductBody{*a, *b, static_cast<int64_t*>(out->data)});
  }
  const GemmTypes types = gemm_types(out->dtype, operands, accumulator);
  const GemmLayout layout = gemm_layout(*a, *b, types.operands != out->dtype);
  const int64_t bytes = out->size() * size_of(types.result);
  const Buffer half_sums = types.result == DType::f16 ? allocate(bytes) : nullptr;
  Strided sums = *out;
  sums.dtype = types.result;
  if (half_sums) sums.data = half_sums.get();
  // All ones is NaN in every float type. With beta = 0 it is never read, and so it shows whatever
  // cuBLAS leaves unwritten.
  check(cudaMemset(sums.data, 0xff, bytes), "filling a product with NaN");
  switch (types.result) {
    case DType::f64: return gemm(context->cublas, layout, types, 1.0, sums.data);
    case DType::f32: return gemm(context->cublas, layout, types, 1.0F, sums.data);
    default: gemm(context->cublas, layout, types, pack_half(1), sums.data); return cast(&sums, out);
  }
}

}  // namespace opdiff::cuda
