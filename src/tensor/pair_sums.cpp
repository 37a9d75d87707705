#include "tensor/pair_sums.h"

#include <algorithm>

#include "core/vectorised.h"

namespace opdiff {
namespace {

OPDIFF_VECTORISED void add_saturation(int32_t first, int32_t second, const int16_t* rows, int64_t n,
                                      double* sums) {
#pragma omp simd
  for (int64_t j = 0; j < n; ++j) {
    const int32_t pair = first * rows[j] + second * rows[n + j];
    sums[j] += std::min(std::max(pair, INT16_MIN), INT16_MAX) - pair;
  }
}

}  // namespace

Tensor pair_saturation(const Tensor& a, const Tensor& b) {
  const int64_t m = a.size(-2);
  const int64_t k = a.size(-1);
  const int64_t n = b.size(-1);
  const auto batch_of = [](const Tensor& x) { return IntSpan(x.shape()).first(x.rank() - 2); };
  const Shape batch = broadcast_shapes(batch_of(a), batch_of(b));
  const auto codes = [&](const Tensor& x) {
    return broadcast_to(x, join(batch, Ints{x.size(-2), x.size(-1)})).download().values<int16_t>();
  };
  const std::vector<int16_t> left = codes(a);
  const std::vector<int16_t> right = codes(b);
  std::vector<double> sums(element_count(batch) * m * n);
  a.backend().share_out(n == 0 ? 0 : element_count(batch) * m, [&](int64_t row) {
    for (int64_t term = 0; term + 1 < k; term += 2) {
      add_saturation(left[row * k + term], left[row * k + term + 1],
                     &right[(row / m * k + term) * n], n, &sums[row * n]);
    }
  });
  return {a.backend(), make_array(join(batch, Ints{m, n}), std::move(sums))};
}

}  // namespace opdiff
