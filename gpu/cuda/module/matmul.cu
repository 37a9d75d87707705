// Products whose sums come back in FP32, so that an op can go on from them and round once.

#include "gpu/cuda/module/gemm.h"
#include "number/convert.h"

namespace opdiff::cuda {
namespace {

GemmTypes strict_types(DType words, ProductKind kind) {
  constexpr cublasMath_t math = CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  if (words == DType::f64) return {DType::f64, DType::f64, CUBLAS_COMPUTE_64F, math};
  if (kind.operands == Format::fp16 && kind.accumulator == Format::fp16)
    return {DType::f16, DType::f16, CUBLAS_COMPUTE_16F, math};
  switch (kind.operands) {
    case Format::fp16: return {DType::f16, DType::f32, CUBLAS_COMPUTE_32F, math};
    case Format::bf16: return {DType::bf16, DType::f32, CUBLAS_COMPUTE_32F, math};
    case Format::tf32: return {DType::f32, DType::f32, CUBLAS_COMPUTE_32F_FAST_TF32, math};
    default: return {DType::f32, DType::f32, CUBLAS_COMPUTE_32F_PEDANTIC, math};
  }
}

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

// Lines along the summed axis, as E4M3 codes, with zeros up to the padded sizes.
struct Fp8LinesBody {
  Strided x;
  int64_t first;
  int64_t line_step;
  int64_t term_step;
  int64_t lines;
  int64_t depth;
  int64_t padded_depth;
  uint8_t* out;

  __device__ void operator()(int64_t at) const {
    const int64_t line = at / padded_depth;
    const int64_t term = at % padded_depth;
    const float value =
        line < lines && term < depth ? x.at<float>(first + line * line_step + term * term_step) : 0;
    // Scaled by the difference of their biases, it has the same bits in FP16, subnormal or not.
    const uint16_t bits = pack_half(value * 0x1p-8F).bits;
    out[at] =
        static_cast<uint8_t>(std::isnan(value) ? 0x7fU : (bits >> 8 & 0x80U) | (bits >> 7 & 0x7fU));
  }
};

// cuBLASLt takes FP8 only with both operands laid along the sum, in multiples of 16.
void fp8_product(bool sums_fast, const Strided& a, const Strided& b, const Strided& out) {
  const auto padded = [](int64_t size) { return (size + 15) / 16 * 16; };
  const GemmLayout call = gemm_layout(a, b);
  const int64_t depth = padded(call.k);
  const Buffer first = allocate(padded(call.m) * depth);
  const Buffer second = allocate(padded(call.n) * depth);
  const int64_t bytes = padded(call.m) * padded(call.n) * size_of(DType::f32);
  const Buffer sums = allocate(bytes);
  for (int64_t batch = 0; batch < call.batches; ++batch) {
    for_each(padded(call.m) * depth,
             Fp8LinesBody{call.first.elements, batch * call.k * call.m, 1, call.m, call.m, call.k,
                          depth, static_cast<uint8_t*>(first.get())});
    for_each(padded(call.n) * depth,
             Fp8LinesBody{call.second.elements, batch * call.n * call.k, call.k, 1, call.n, call.k,
                          depth, static_cast<uint8_t*>(second.get())});
    fill_with_nan(sums.get(), bytes);
    if (!lt_gemm({first.get(), CUDA_R_8F_E4M3, depth, padded(call.m), true},
                 {second.get(), CUDA_R_8F_E4M3, depth, padded(call.n)},
                 {sums.get(), CUDA_R_32F, padded(call.m), padded(call.n)}, CUBLAS_COMPUTE_32F, 1,
                 nullptr, sums_fast))
      throw Failure(Status::failed, "asking cuBLASLt for an FP8 product: it has no kernel for it");
    const Strided wanted{sums.get(), DType::f32, 2, {call.n, call.m}, {padded(call.m), 1}};
    const Strided place{static_cast<float*>(out.data) + batch * call.m * call.n,
                        DType::f32,
                        1,
                        {call.m * call.n},
                        {1}};
    copy(&wanted, &place);
  }
}

}  // namespace

void matmul(ProductKind kind, const Strided* a, const Strided* b, const Strided* out) {
  if (out->dtype == DType::i64)
    return for_each(out->size(), IntegerProductBody{*a, *b, static_cast<int64_t*>(out->data)});
  if (kind.operands == Format::e4m3fn && out->dtype == DType::f32)
    return fp8_product(kind.sums_fast, *a, *b, *out);
  const GemmTypes types = strict_types(out->dtype, kind);
  const GemmLayout layout = gemm_layout(*a, *b);
  if (types.result == out->dtype) return gemm(layout, types, 1, 0, out->data);
  const Buffer buffer = allocate(out->size() * size_of(types.result));
  const Strided sums{buffer.get(), types.result, 1, {out->size()}, {1}};
  gemm(layout, types, 1, 0, sums.data);
  cast(&sums, out);
}

}  // namespace opdiff::cuda
