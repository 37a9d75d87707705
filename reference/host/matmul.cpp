#include "reference/host/matmul.h"

#include <cblas.h>

#include <algorithm>
#include <climits>

#include "core/vectorised.h"
#include "reference/host/dispatch.h"
#include "reference/host/host_backend.h"

namespace opdiff::host {
namespace {

// Multiply-adds that are worth handing to another thread.
constexpr int64_t product_grain = int64_t{1} << 20;

Matrix offset(Matrix matrix, DType dtype, int64_t row, int64_t column) {
  matrix.data += (row * matrix.row_stride + column * matrix.column_stride) * size_of(dtype);
  return matrix;
}

Matrix matrix_at(View x, int64_t batch) {
  const int64_t rank = std::ssize(x.shape);
  int64_t start = 0;
  for (int64_t axis = rank - 3; axis >= 0; --axis) {
    start += batch % x.shape[axis] * x.strides[axis];
    batch /= x.shape[axis];
  }
  return {x.data + start * size_of(x.dtype), x.strides[rank - 2], x.strides[rank - 1]};
}

// Every tile packs its operands anew, so tiles are halved only while there are too few of them.
std::pair<int64_t, int64_t> tile_sides(int64_t batches, int64_t m, int64_t n, int64_t k) {
  constexpr int64_t longest = 1024;
  constexpr int64_t shortest = 96;
  constexpr int64_t enough_tiles = 8;
  int64_t rows = m;
  int64_t columns = n;
  while (true) {
    int64_t& side = rows > columns ? rows : columns;
    const bool few = batches * ceil_div(m, rows) * ceil_div(n, columns) < enough_tiles;
    const bool divisible = side >= 2 * shortest && rows * columns >= product_grain / k;
    if (side <= longest && !(few && divisible)) return {rows, columns};
    side = ceil_div(side, 16) * 8;
  }
}

template <class T>
OPDIFF_VECTORISED void multiply_by_loops(const Tile& tile, Into into) {
  const int64_t n = tile.n;
  const int64_t stride = tile.b.column_stride;
  for (int64_t row = 0; row < tile.m; ++row) {
    const T* a = reinterpret_cast<const T*>(tile.a.data) + row * tile.a.row_stride;
    T* c = reinterpret_cast<T*>(tile.c.data) + row * tile.c.row_stride;
    if (into == Into::overwrite) std::fill_n(c, n, T{0});
    for (int64_t term = 0; term < tile.k; ++term) {
      const T factor = a[term * tile.a.column_stride];
      const T* b = reinterpret_cast<const T*>(tile.b.data) + term * tile.b.row_stride;
      for (int64_t i = 0; i < n; ++i) {
        c[i] = scalar::combine(Binary::add, c[i],
                               scalar::combine(Binary::multiply, factor, b[i * stride]));
      }
    }
  }
}

template <class T, class Gemm>
void multiply_by_blas(Gemm gemm, const Tile& tile, Into into) {
  const auto layout = [](const Matrix& x, int64_t rows, int64_t columns) {
    const bool by_rows = x.column_stride == 1 && x.row_stride >= columns;
    const int64_t leading = by_rows ? x.row_stride : std::max(x.column_stride, rows);
    return std::pair(by_rows ? CblasNoTrans : CblasTrans, static_cast<blasint>(leading));
  };
  const auto [a_order, a_leading] = layout(tile.a, tile.m, tile.k);
  const auto [b_order, b_leading] = layout(tile.b, tile.k, tile.n);
  gemm(CblasRowMajor, a_order, b_order, tile.m, tile.n, tile.k, T{1},
       reinterpret_cast<const T*>(tile.a.data), a_leading, reinterpret_cast<const T*>(tile.b.data),
       b_leading, into == Into::overwrite ? T{0} : T{1}, reinterpret_cast<T*>(tile.c.data),
       std::max(tile.c.row_stride, tile.n));
}

// A call to OpenBLAS costs more than a tiny product, and its sizes have 32 bits.
bool suits_blas(const Tile& tile) {
  const bool tiny = tile.k <= 64 && (tile.m == 1 || tile.m * tile.n * tile.k <= 512);
  return !tiny && std::max({tile.k, tile.a.row_stride, tile.a.column_stride, tile.b.row_stride,
                            tile.b.column_stride, tile.c.row_stride}) <= INT_MAX;
}

}  // namespace

Tile Tile::terms(int64_t first, int64_t count) const {
  return {dtype, m, n, count, offset(a, dtype, 0, first), offset(b, dtype, first, 0), c};
}

void for_each_tile(ThreadPool& threads, View a, View b, View out,
                   const std::function<void(const Tile&)>& kernel) {
  const DType dtype = out.dtype;
  const int64_t m = out.shape[out.shape.size() - 2];
  const int64_t n = out.shape.back();
  const int64_t k = a.shape.back();
  const int64_t batches = element_count(out.shape) / (m * n);
  const std::pair<int64_t, int64_t> sides = tile_sides(batches, m, n, k);
  const int64_t rows = sides.first;
  const int64_t columns = sides.second;
  const int64_t across = ceil_div(n, columns);
  const int64_t tiles = ceil_div(m, rows) * across;
  threads.split(batches * tiles, product_grain / k / (rows * columns),
                [&](int64_t at, int64_t end) {
                  for (; at < end; ++at) {
                    const int64_t batch = at / tiles;
                    const int64_t row = at % tiles / across * rows;
                    const int64_t column = at % across * columns;
                    kernel({dtype, std::min(rows, m - row), std::min(columns, n - column), k,
                            offset(matrix_at(a, batch), a.dtype, row, 0),
                            offset(matrix_at(b, batch), b.dtype, 0, column),
                            offset(matrix_at(out, batch), dtype, row, column)});
                  }
                });
}

void multiply(const Tile& tile, Into into) {
  if (tile.dtype == DType::i64) return multiply_by_loops<int64_t>(tile, into);
  const bool single = tile.dtype == DType::f32;
  if (!suits_blas(tile)) {
    return single ? multiply_by_loops<float>(tile, into) : multiply_by_loops<double>(tile, into);
  }
  return single ? multiply_by_blas<float>(cblas_sgemm, tile, into)
                : multiply_by_blas<double>(cblas_dgemm, tile, into);
}

void for_each_stacked_tile(ThreadPool& threads, View a, View b, View out,
                           const std::function<void(const Tile&)>& kernel) {
  const int64_t batch_axes = std::ssize(out.shape) - 2;
  const auto stacked = [&](View x) {
    int64_t stride = x.strides[batch_axes] * x.shape[batch_axes];
    for (int64_t axis = batch_axes - 1; axis >= 0; stride *= x.shape[axis--]) {
      if (x.shape[axis] != 1 && (x.strides[axis] != stride || b.strides[axis] != 0)) return false;
    }
    return x.strides.back() == 1 && x.strides[batch_axes] >= x.shape.back();
  };
  if (!stacked(a) || !stacked(out)) return for_each_tile(threads, a, b, out, kernel);
  const int64_t rows = element_count(out.shape.first(batch_axes + 1));
  const Shape a_shape{rows, a.shape.back()};
  const Shape out_shape{rows, out.shape.back()};
  for_each_tile(threads, {a.data, a.dtype, a_shape, a.strides.last(2)},
                {b.data, b.dtype, b.shape.last(2), b.strides.last(2)},
                {out.data, out.dtype, out_shape, out.strides.last(2)}, kernel);
}

void HostBackend::matmul(View a, View b, View out) {
  for_each_stacked_tile(threads(), a, b, out,
                        [](const Tile& tile) { multiply(tile, Into::overwrite); });
}

}  // namespace opdiff::host
