// Products of operands that are converted a block at a time, while that block is in the cache.

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <algorithm>
#include <cstring>

#include "core/vectorised.h"
#include "number/halves.h"
#include "reference/host/host_backend.h"
#include "reference/host/matmul.h"

namespace opdiff::host {
namespace {

// OpenBLAS cuts its sums into pieces of about this length anyway.
constexpr int64_t block_terms = 256;

template <class Word, class T>
OPDIFF_VECTORISED void convert_line(const std::byte* from, int64_t size,
                                    const Rounder<float>* rounder, T* out) {
  const auto read = [from](int64_t i) {
    std::conditional_t<sizeof(Word) == 2, uint16_t, float> bits = 0;
    std::memcpy(&bits, from + i * sizeof bits, sizeof bits);
    return unpack_word(Word{bits});
  };
  if (rounder == nullptr) {
#pragma omp simd
    for (int64_t i = 0; i < size; ++i) out[i] = read(i);
    return;
  }
  const Rounder<float> round = *rounder;
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) out[i] = round(read(i));
}

#if defined(__x86_64__)
// Gives how many it has converted.
template <class T>
[[gnu::target("avx,f16c")]] int64_t convert_by_f16c(const std::byte* from, int64_t size, T* out) {
  int64_t done = 0;
  for (; done + 4 <= size; done += 4) {
    const __m128 values = _mm_cvtph_ps(_mm_loadu_si64(from + 2 * done));
    if constexpr (std::is_same_v<T, float>) {
      _mm_storeu_ps(out + done, values);
    } else {
      _mm256_storeu_pd(out + done, _mm256_cvtps_pd(values));
    }
  }
  return done;
}
#endif

template <class T>
void convert_halves(const std::byte* from, int64_t size, const Rounder<float>* rounder, T* out) {
  int64_t done = 0;
#if defined(__x86_64__)
  // Every CPU that has AVX2 has F16C too.
  if (rounder == nullptr && __builtin_cpu_supports("avx2")) done = convert_by_f16c(from, size, out);
#endif
  convert_line<Half>(from + 2 * done, size - done, rounder, out + done);
}

template <class T>
class BlockReader {
 public:
  BlockReader(const HostKernels::Stored& x, int64_t most_elements) : dtype_(x.view.dtype) {
    if (x.rounding) rounder_.emplace(Rounding{*x.rounding});
    const bool is_aligned = reinterpret_cast<uintptr_t>(x.view.data) % sizeof(T) == 0;
    if (dtype_ != dtype_of<T>() || x.rounding || !is_aligned)
      block_ = std::make_unique_for_overwrite<T[]>(most_elements);  // NOLINT(*-avoid-c-arrays)
  }

  // The block of `x` that begins at this row and column. It is valid until the next call.
  Matrix read(Matrix x, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    x.data += (row * x.row_stride + column * x.column_stride) * size_of(dtype_);
    if (!block_) return x;
    const bool by_rows = x.column_stride == 1 && (x.row_stride != 1 || columns > 1);
    const int64_t length = by_rows ? columns : rows;
    const int64_t word = size_of(dtype_);
    const int64_t step = (by_rows ? x.row_stride : x.column_stride) * word;
    const auto narrow = dtype_ == DType::f16 ? convert_halves<T> : convert_line<BFloat16, T>;
    const auto convert = dtype_ == DType::f32 ? convert_line<float, T> : narrow;
    const int64_t lines = by_rows ? rows : columns;
    for (int64_t line = 0; line < lines; ++line) {
      // The lines lie pages apart, where the CPU does not look ahead by itself.
      const std::byte* later = x.data + std::min(line + 2, lines - 1) * step;
      for (int64_t at = 0; at < length * word; at += 64) __builtin_prefetch(later + at);
      convert(x.data + line * step, length, rounder_ ? &*rounder_ : nullptr,
              &block_[line * length]);
    }
    return {reinterpret_cast<std::byte*>(block_.get()), by_rows ? length : 1, by_rows ? 1 : length};
  }

 private:
  DType dtype_;
  std::optional<Rounder<float>> rounder_;
  std::unique_ptr<T[]> block_;  // NOLINT(*-avoid-c-arrays): a vector would clear it first
};

template <class T>
void multiply_in_blocks(const Tile& tile, const HostKernels::Stored& a,
                        const HostKernels::Stored& b) {
  BlockReader<T> left(a, tile.m * std::min(tile.k, block_terms));
  BlockReader<T> right(b, tile.n * std::min(tile.k, block_terms));
  for (int64_t first = 0; first < tile.k; first += block_terms) {
    const int64_t terms = std::min(block_terms, tile.k - first);
    multiply({tile.dtype, tile.m, tile.n, terms, left.read(tile.a, 0, first, tile.m, terms),
              right.read(tile.b, first, 0, terms, tile.n), tile.c},
             first == 0 ? Into::overwrite : Into::accumulate);
  }
}

}  // namespace

bool HostBackend::multiply_stored(Stored a, Stored b, View out) {
  if (!has_plain_products()) return false;
  for_each_stacked_tile(threads(), a.view, b.view, out, [&](const Tile& tile) {
    out.dtype == DType::f32 ? multiply_in_blocks<float>(tile, a, b)
                            : multiply_in_blocks<double>(tile, a, b);
  });
  return true;
}

}  // namespace opdiff::host
