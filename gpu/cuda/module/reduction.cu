#include "gpu/cuda/module/primitives.h"

namespace opdiff::cuda {
namespace {

// Sums go in fixed blocks, whose sums are added in the same way, so they repeat bit for bit.
constexpr int64_t block_rows = 32;

struct Fold {
  Fold(Reduce op, Format accumulator, DType dtype)
      : step(step_of(op)),
        in_half(op == Reduce::sum && accumulator == Format::fp16 && dtype == DType::f32) {}

  template <class T>
  __device__ T operator()(T total, T x) const {
    const T result = scalar::combine(step, total, x);
    if constexpr (std::is_same_v<T, float>) return in_half ? round(result) : result;
    return result;
  }

  Binary step;
  bool in_half;
  Rounder<float> round{Rounding{Format::fp16}};
};

// [outer, rows, inner] -> [outer, blocks, inner]
template <class T>
struct FoldBody {
  Fold fold;
  const T* x;
  T* out;
  int64_t rows;
  int64_t inner;
  int64_t block;
  int64_t blocks;

  __device__ void operator()(int64_t at) const {
    const T* line = x + at / inner / blocks * rows * inner + at % inner;
    const int64_t first = at / inner % blocks * block;
    T total = line[first * inner];
    for (int64_t row = first + 1; row < first + block && row < rows; ++row) {
      total = fold(total, line[row * inner]);
    }
    out[at] = total;
  }
};

template <class T>
struct ExtremeBody {
  const T* x;
  int64_t* out;
  int64_t rows;
  int64_t inner;
  bool largest;

  __device__ void operator()(int64_t at) const {
    out[at] =
        scalar::find_extreme(x + at / inner * rows * inner + at % inner, rows, inner, largest);
  }
};

template <class T>
struct ScanBody {
  Fold fold;
  const T* x;
  T* out;
  int64_t rows;
  int64_t inner;

  __device__ void operator()(int64_t line) const {
    int64_t at = line / inner * rows * inner + line % inner;
    T total = out[at] = x[at];
    for (int64_t row = 1; row < rows; ++row) {
      at += inner;
      total = out[at] = fold(total, x[at]);
    }
  }
};

template <class T>
void fold_all(const Fold& fold, const Strided& x, T* out) {
  const int64_t lines = x.shape[0] * x.shape[2];
  const T* from = static_cast<const T*>(x.data);
  Buffer partial;
  for (int64_t rows = x.shape[1];;) {
    // An FP16 accumulator takes the terms one by one, as in the emulation.
    const int64_t block = fold.in_half ? rows : block_rows;
    const int64_t blocks = (rows + block - 1) / block;
    Buffer next = blocks > 1 ? allocate(lines * blocks * int64_t{sizeof(T)}) : nullptr;
    T* to = next ? static_cast<T*>(next.get()) : out;
    for_each(lines * blocks, FoldBody<T>{fold, from, to, rows, x.shape[2], block, blocks});
    if (!next) return;
    partial = std::move(next);
    from = to;
    rows = blocks;
  }
}

}  // namespace

void reduce(Reduce op, Format accumulator, const Strided* x, const Strided* out) {
  visit_arithmetic(x->dtype, [&]<class T>(T) {
    if (op < Reduce::arg_minimum) {
      return fold_all(Fold(op, accumulator, x->dtype), *x, static_cast<T*>(out->data));
    }
    for_each(out->size(),
             ExtremeBody<T>{static_cast<const T*>(x->data), static_cast<int64_t*>(out->data),
                            x->shape[1], x->shape[2], op == Reduce::arg_maximum});
  });
}

void scan(Reduce op, Format accumulator, const Strided* x, const Strided* out) {
  visit_arithmetic(x->dtype, [&]<class T>(T) {
    for_each(x->shape[0] * x->shape[2],
             ScanBody<T>{Fold(op, accumulator, x->dtype), static_cast<const T*>(x->data),
                         static_cast<T*>(out->data), x->shape[1], x->shape[2]});
  });
}

}  // namespace opdiff::cuda
