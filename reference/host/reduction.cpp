#include <algorithm>
#include <array>

#include "core/vectorised.h"
#include "reference/host/dispatch.h"
#include "reference/host/host_backend.h"

namespace opdiff::host {
namespace {

// Sums go in fixed blocks that are added pairwise, which is about as accurate as a GPU's tree.
constexpr int64_t block_rows = 32;
constexpr int64_t lanes = 16;
constexpr int64_t strip_width = 256;

template <Binary step, class T>
OPDIFF_VECTORISED void fold_block(const T* x, int64_t rows, int64_t stride, int64_t width, T* out) {
  std::copy_n(x, width, out);
  for (int64_t row = 1; row < rows; ++row) {
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) out[i] = scalar::combine(step, out[i], x[row * stride + i]);
  }
}

// Folds rows of at most strip_width elements into one.
template <Binary step, class T>
void fold_rows(const T* x, int64_t rows, int64_t stride, int64_t width, T* out) {
  if (rows <= block_rows) return fold_block<step>(x, rows, stride, width, out);
  const int64_t half = rows / 2;
  std::array<T, strip_width> second;
  fold_rows<step>(x, half, stride, width, out);
  fold_rows<step>(x + half * stride, rows - half, stride, width, second.data());
  for (int64_t i = 0; i < width; ++i) out[i] = scalar::combine(step, out[i], second[i]);
}

// A dense line is folded as rows of `lanes` elements, so that it too fills the vector registers.
template <Binary step, class T>
T fold_line(const T* x, int64_t size) {
  const int64_t width = std::min(size, lanes);
  const int64_t rows = size / width;
  std::array<T, lanes> partial{};
  fold_rows<step>(x, rows, width, width, partial.data());
  for (int64_t i = 0; i < size % width; ++i) {
    partial[i] = scalar::combine(step, partial[i], x[rows * width + i]);
  }
  T result = partial[0];
  for (int64_t i = 1; i < width; ++i) result = scalar::combine(step, result, partial[i]);
  return result;
}

template <Binary step, class T>
void fold(ThreadPool& threads, View x, View out) {
  const int64_t rows = x.shape[1];
  const int64_t inner = x.shape[2];
  const int64_t strips = ceil_div(inner, strip_width);
  const int64_t grain = task_grain / (rows * std::min(inner, strip_width));
  threads.split(x.shape[0] * strips, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t column = task % strips * strip_width;
      const T* from = x.as<T>() + task / strips * rows * inner + column;
      T* to = out.as<T>() + task / strips * inner + column;
      if (inner == 1) {
        *to = fold_line<step>(from, rows);
      } else {
        fold_rows<step>(from, rows, inner, std::min(strip_width, inner - column), to);
      }
    }
  });
}

}  // namespace

void HostBackend::reduce(Reduce op, View x, View out) {
  if (op < Reduce::arg_minimum) {
    visit_fold(op, x.dtype,
               [&]<class T, Binary step>(T, Constant<step>) { fold<step, T>(threads(), x, out); });
    return;
  }
  const int64_t rows = x.shape[1];
  const int64_t inner = x.shape[2];
  visit_arithmetic(x.dtype, [&]<class T>(T) {
    threads().split(x.shape[0] * inner, task_grain / rows, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const T* from = x.as<T>() + line / inner * rows * inner + line % inner;
        out.as<int64_t>()[line] =
            scalar::find_extreme(from, rows, inner, op == Reduce::arg_maximum);
      }
    });
  });
}

void HostBackend::scan(Reduce op, View x, View out) {
  const int64_t inner = x.shape[2];
  const int64_t plane = x.shape[1] * inner;
  visit_fold(op, x.dtype, [&]<class T, Binary step>(T, Constant<step>) {
    threads().split(x.shape[0], task_grain / plane, [&](int64_t begin, int64_t end) {
      for (int64_t outer = begin; outer < end; ++outer) {
        const T* from = x.as<T>() + outer * plane;
        T* to = out.as<T>() + outer * plane;
        std::copy_n(from, inner, to);
        for (int64_t i = inner; i < plane; ++i)
          to[i] = scalar::combine(step, to[i - inner], from[i]);
      }
    });
  });
}

}  // namespace opdiff::host
