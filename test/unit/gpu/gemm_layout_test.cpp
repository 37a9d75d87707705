#include "gpu/cuda/module/gemm_layout.h"

#include <doctest/doctest.h>

#include <numeric>

#include "core/shape.h"

namespace opdiff::cuda {
namespace {

constexpr int layouts = 16;

// The bits of `variant` transpose it, leave gaps between its lines, and broadcast each batch axis.
Strided operand(std::vector<int64_t>& memory, const Shape& shape, int variant) {
  const bool by_columns = (variant & 1) != 0;
  const int64_t line = shape[by_columns ? 2 : 3] + ((variant & 2) != 0 ? 1 : 0);
  const int64_t matrix = line * shape[by_columns ? 3 : 2];
  const int64_t inner = (variant & 4) != 0 ? 0 : matrix;
  const int64_t outer = (variant & 8) != 0 ? 0 : std::max(inner * shape[1], matrix);
  return {memory.data(),
          DType::i64,
          4,
          {shape[0], shape[1], shape[2], shape[3]},
          {outer, inner, by_columns ? 1 : line, by_columns ? line : 1}};
}

// As the manual says that cuBLAS finds an element of op(A).
int64_t element(const GemmOperand& x, int64_t batch, int64_t row, int64_t column) {
  const int64_t at =
      batch * x.batch_stride + (x.transposed ? column + row * x.leading : row + column * x.leading);
  if (!x.packed) return static_cast<const int64_t*>(x.elements.data)[at];
  return at < x.elements.size() ? x.elements.at<int64_t>(at) : -1;
}

bool multiplies_rightly(const Strided& a, const Strided& b) {
  const GemmLayout call = gemm_layout(a, b);
  const int64_t m = a.shape[2];
  const int64_t k = a.shape[3];
  const int64_t n = b.shape[3];
  const int64_t results = a.shape[0] * a.shape[1] * m * n;
  bool right = call.batches * call.m * call.n == results && call.k == k &&
               call.first.leading >= (call.first.transposed ? k : call.m) &&
               call.second.leading >= (call.second.transposed ? call.n : k) &&
               call.first.batch_stride > 0 && call.second.batch_stride > 0;
  for (int64_t at = 0; right && at < results; ++at) {
    const int64_t batch = at / (call.m * call.n);
    for (int64_t term = 0; term < k; ++term) {
      right &= element(call.first, batch, at % call.m, term) ==
                   b.at<int64_t>((at / n / m * k + term) * n + at % n) &&
               element(call.second, batch, term, at / call.m % call.n) ==
                   a.at<int64_t>(at / n * k + term);
    }
  }
  return right;
}

TEST_CASE("cuBLAS is pointed at the right elements, for every small shape and layout") {
  std::vector<int64_t> memory = iota(0, 1000);
  const Shape most{2, 2, 3, 3, 3};
  Ints index(most.size(), 0);
  int wrong = 0;
  do {
    const Shape a{index[0] + 1, index[1] + 1, index[2] + 1, index[3] + 1};
    const Shape b{a[0], a[1], a[3], index[4] + 1};
    for (int kind = 0; kind < layouts * layouts; ++kind) {
      const bool right = multiplies_rightly(operand(memory, a, kind % layouts),
                                            operand(memory, b, kind / layouts % layouts));
      wrong += right ? 0 : 1;
    }
  } while (next_index(index, most));
  CHECK(wrong == 0);
}

TEST_CASE("sizes past 32 bits reach cuBLAS whole, and dense operands are not copied") {
  constexpr int64_t rows = int64_t{1} << 33;
  const Strided a{nullptr, DType::f32, 3, {4, rows, 2}, {2 * rows, 2, 1}};
  const Strided b{nullptr, DType::f32, 3, {4, 2, 3}, {0, 1, 2}};
  const GemmLayout call = gemm_layout(a, b);
  CHECK(Ints{call.m, call.n, call.k, call.batches} == Ints{3, 4 * rows, 2, 1});
  CHECK(call.first.transposed);
  CHECK_FALSE((call.first.packed || call.second.packed));
}

}  // namespace
}  // namespace opdiff::cuda
