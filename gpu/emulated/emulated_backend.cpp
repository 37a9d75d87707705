#include "gpu/emulated/emulated_backend.h"

#include <algorithm>

#include "core/error.h"
#include "core/vectorised.h"
#include "reference/host/dispatch.h"
#include "reference/host/matmul.h"

namespace opdiff {
namespace {

// An A100's tensor core adds this many products exactly, then rounds into its accumulator.
constexpr int64_t products_per_step = 8;

OPDIFF_VECTORISED void round_accumulators(const host::Tile& tile, const Rounder<float> round) {
  const int64_t n = tile.n;
  for (int64_t row = 0; row < tile.m; ++row) {
    float* c = reinterpret_cast<float*>(tile.c.data) + row * tile.c.row_stride;
#pragma omp simd
    for (int64_t i = 0; i < n; ++i) c[i] = round(c[i]);
  }
}

// Adds each line of x [outer, n, inner] term by term, the worst order that a kernel may take.
// Calls emit(line, element, sum so far).
template <class Emit>
void half_sums(ThreadPool& threads, View x, Emit emit) {
  const Rounder<float> round({Format::fp16});
  const int64_t rows = x.shape[1];
  const int64_t inner = x.shape[2];
  threads.split(x.shape[0] * inner, host::task_grain / rows, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      float sum = 0;
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t element = (line / inner * rows + row) * inner + line % inner;
        sum = round(sum + x.as<float>()[element]);
        emit(line, element, sum);
      }
    }
  });
}

}  // namespace

bool EmulatedBackend::sums_in_half(View x) const {
  return x.dtype == DType::f32 && arithmetic().accumulator == Format::fp16;
}

void EmulatedBackend::reduce(Reduce op, View x, View out) {
  if (op != Reduce::sum || !sums_in_half(x)) return HostBackend::reduce(op, x, out);
  half_sums(threads(), x, [&](int64_t line, int64_t, float sum) { out.as<float>()[line] = sum; });
}

void EmulatedBackend::scan(Reduce op, View x, View out) {
  if (op != Reduce::sum || !sums_in_half(x)) return HostBackend::scan(op, x, out);
  half_sums(threads(), x, [&](int64_t, int64_t at, float sum) { out.as<float>()[at] = sum; });
}

void EmulatedBackend::matmul(View a, View b, View out) {
  const Format operands = arithmetic().operands;
  if (core_ != nullptr && a.dtype == DType::f32 && operands < Format::fp32) {
    if (!core_->takes(operands))
      throw UnsupportedError("{} on the {}", name_of(operands), core_->name);
    return host::for_each_tile(threads(), a, b, out, [&](const host::Tile& tile) {
      multiply_on(*core_, arithmetic(), tile, host::Into::overwrite);
    });
  }
  if (!sums_in_half(a)) return HostBackend::matmul(a, b, out);
  const Rounder<float> round({Format::fp16});
  host::for_each_tile(threads(), a, b, out, [&](const host::Tile& tile) {
    for (int64_t first = 0; first < tile.k; first += products_per_step) {
      host::multiply(tile.terms(first, std::min(products_per_step, tile.k - first)),
                     first == 0 ? host::Into::overwrite : host::Into::accumulate);
      round_accumulators(tile, round);
    }
  });
}

}  // namespace opdiff
