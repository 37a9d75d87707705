#pragma once

#include "gpu/cuda/module/launch.h"

namespace opdiff::cuda {

// See Module. These throw Failure.
void unary(Unary op, const Strided* x, const Strided* out);
void binary(Binary op, const Strided* a, const Strided* b, const Strided* out);
void select(const Strided* condition, const Strided* a, const Strided* b, const Strided* out);
void cast(const Strided* x, const Strided* out);
void round(Rounding rounding, const Strided* x, const Strided* out, LossCounts* loss);
void copy(const Strided* x, const Strided* out);
void gather(const Strided* x, const Strided* indices, const Strided* out);
void scatter(const Reduce* fold, const Strided* updates, RowGroups groups, const Strided* out);
void reduce(Reduce op, Format accumulator, const Strided* x, const Strided* out);
void scan(Reduce op, Format accumulator, const Strided* x, const Strided* out);
void matmul(ProductKind kind, const Strided* a, const Strided* b, const Strided* out);
void whole_product(Format operands, const Strided* a, const Strided* b, Epilogue epilogue,
                   const Strided* out);
void unfold(const Sliding* window, int64_t first_column, double fill, const Strided* x,
            const Strided* out);

}  // namespace opdiff::cuda
