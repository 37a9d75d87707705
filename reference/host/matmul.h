#pragma once

#include <functional>

#include "core/thread_pool.h"
#include "tensor/backend.h"

namespace opdiff::host {

struct Matrix {
  std::byte* data;
  int64_t row_stride;  // in elements
  int64_t column_stride;
};

// c [m, n] = a [m, k] by b [k, n]: one thread's piece of a batched product.
struct Tile {
  DType dtype;
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix a;
  Matrix b;
  Matrix c;

  // The part of the sum that runs over `count` of the k products, from `first` on.
  Tile terms(int64_t first, int64_t count) const;
};

// Tiles depend on the shapes alone, never on the number of threads.
void for_each_tile(ThreadPool& threads, View a, View b, View out,
                   const std::function<void(const Tile&)>& kernel);

// The same, but a batch of matrices by one matrix is a single, taller product.
void for_each_stacked_tile(ThreadPool& threads, View a, View b, View out,
                           const std::function<void(const Tile&)>& kernel);

enum class Into : uint8_t { overwrite, accumulate };
void multiply(const Tile& tile, Into into);

}  // namespace opdiff::host
