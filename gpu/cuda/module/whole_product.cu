// An op that is one matrix product, by the calls that PyTorch makes for it.

#include "gpu/cuda/module/gemm.h"
#include "number/convert.h"

namespace opdiff::cuda {
namespace {

// The default math mode lets cuBLAS add the parts of a split sum in the result's type.
GemmTypes usual_types(Format operands) {
  DType type = DType::f32;
  if (operands == Format::fp16) type = DType::f16;
  if (operands == Format::bf16) type = DType::bf16;
  return {type, type, operands == Format::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
          CUBLAS_DEFAULT_MATH};
}

bool is_bias(const GemmLayout& layout, const Epilogue& epilogue) {
  const Strided* x = epilogue.addend;
  return x != nullptr && epilogue.beta == 1 && x->rank == 2 && layout.m > 1 && layout.k > 1 &&
         (x->strides[0] == 0 || x->shape[0] == 1) && x->strides[1] != 0;
}

LtMatrix lt_operand(const Buffer& data, DType type, const GemmOperand& x, int64_t rows,
                    int64_t columns) {
  return {data.get(), cuda_type(type), x.transposed ? columns : rows, x.transposed ? rows : columns,
          x.transposed};
}

bool product_with_bias(const GemmLayout& layout, const GemmTypes& types, const Epilogue& epilogue,
                       void* d) {
  const Strided& rows = *epilogue.addend;
  // The copies have the alignment that cuBLASLt counts on.
  const Buffer bias =
      converted(Strided{rows.data, rows.dtype, 1, {layout.m}, {rows.strides[1]}}, types.result);
  const Buffer first = converted(layout.first, types.operands);
  const Buffer second = converted(layout.second, types.operands);
  fill_with_nan(d, layout.m * layout.n * size_of(types.result));
  return lt_gemm(lt_operand(first, types.operands, layout.first, layout.m, layout.k),
                 lt_operand(second, types.operands, layout.second, layout.k, layout.n),
                 {d, cuda_type(types.result), layout.m, layout.n}, types.compute, epilogue.alpha,
                 bias.get(), false);
}

void usual_call(const GemmLayout& layout, const GemmTypes& types, const Epilogue& epilogue,
                const Strided& out) {
  if (is_bias(layout, epilogue) && product_with_bias(layout, types, epilogue, out.data)) return;
  if (epilogue.addend != nullptr) cast(epilogue.addend, &out);
  gemm(layout, types, epilogue.alpha, epilogue.addend != nullptr ? epilogue.beta : 0, out.data);
}

// Where the FP32 value rounds to what cuBLAS gave, it stands for that. The op's result is then
// cuBLAS's bit for bit, and its rounding can still tell how large an overflow was.
template <class Narrow>
struct UnroundBody {
  Rounder<float> round;
  const Narrow* given;
  float alpha;
  float beta;
  Strided addend;
  float* sums;

  __device__ void operator()(int64_t at) const {
    const float wide = alpha * sums[at] + (beta != 0 ? beta * addend.at<float>(at) : 0);
    const float narrow = widen(given[at]);
    sums[at] = round(wide) == narrow ? wide : narrow;
  }
};

template <class Narrow>
void unround(Format format, const void* given, const Epilogue& epilogue, const Strided& sums) {
  const bool adds = epilogue.addend != nullptr;
  for_each(sums.size(),
           UnroundBody<Narrow>{Rounder<float>(Rounding{format}), static_cast<const Narrow*>(given),
                               epilogue.alpha, adds ? epilogue.beta : 0,
                               adds ? *epilogue.addend : sums, static_cast<float*>(sums.data)});
}

}  // namespace

void whole_product(Format operands, const Strided* a, const Strided* b, Epilogue epilogue,
                   const Strided* out) {
  const GemmTypes types = usual_types(operands);
  const GemmLayout layout = gemm_layout(*a, *b);
  if (types.result == DType::f32) return usual_call(layout, types, epilogue, *out);
  const Buffer narrow = allocate(out->size() * size_of(types.result));
  usual_call(layout, types, epilogue, {narrow.get(), types.result, 1, {out->size()}, {1}});
  matmul({operands, Format::fp32, false}, a, b, out);
  if (types.result == DType::f16) return unround<Half>(operands, narrow.get(), epilogue, *out);
  unround<BFloat16>(operands, narrow.get(), epilogue, *out);
}

}  // namespace opdiff::cuda
