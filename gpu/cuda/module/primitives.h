#pragma once

#include <cublas_v2.h>

#include "gpu/cuda/module/runtime.h"

namespace opdiff::cuda {

struct Context {
  cublasHandle_t cublas = nullptr;
};

void check(cublasStatus_t status, const char* doing);

// See Module. These throw Failure.
void unary(Unary op, const Strided* x, const Strided* out);
void binary(Binary op, const Strided* a, const Strided* b, const Strided* out);
void select(const Strided* condition, const Strided* a, const Strided* b, const Strided* out);
void cast(const Strided* x, const Strided* out);
void round(Rounding rounding, const Strided* x, const Strided* out, LossCounts* loss);
void copy(const Strided* x, const Strided* out);
void gather(const Strided* x, const Strided* indices, const Strided* out);
void scatter(const Reduce* fold, const Strided* updates, const Strided* indices,
             const Strided* out);
void reduce(Reduce op, Format accumulator, const Strided* x, const Strided* out);
void scan(Reduce op, Format accumulator, const Strided* x, const Strided* out);
void matmul(Context* context, Format operands, Format accumulator, const Strided* a,
            const Strided* b, const Strided* out);
void unfold(const Sliding* window, int64_t first_column, double fill, const Strided* x,
            const Strided* out);

}  // namespace opdiff::cuda
