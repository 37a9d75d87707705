#include "compare/output_masks.h"

#include <algorithm>

#include "tensor/primitives.h"

namespace opdiff {
namespace {

// With the axes of `output` up to the last that it has a say on.
Tensor aligned_mask(const Tensor& mask, const Shape& output) {
  const int64_t rank = std::ssize(output);
  if (mask.rank() == 0 || mask.rank() > rank) return {};
  const bool is_per_token = mask.rank() == 2 && mask.size(0) == output[0];
  // A cache and attention weights are [batch, heads, positions, ...].
  if (is_per_token && rank == 4 && mask.size(1) == output[2]) return insert_axis(mask, 1);
  const auto fits = [](int64_t given, int64_t size) { return given == size || given == 1; };
  if (std::ranges::equal(mask.shape(), IntSpan(output).first(mask.rank()), fits)) return mask;
  // The mask covers the cached positions too, and the output only the new ones.
  if (is_per_token && rank >= 3 && mask.size(1) > output[rank == 4 ? 2 : 1] &&
      (rank == 4 || mask.size(1) != output[2])) {
    const int64_t count = output[rank == 4 ? 2 : 1];
    const Tensor latest = narrow(mask, 1, mask.size(1) - count, count);
    return rank == 4 ? insert_axis(latest, 1) : latest;
  }
  Tensor spread = mask;
  while (spread.rank() < rank) spread = insert_axis(spread, 1);
  return std::ranges::equal(spread.shape(), output, fits) ? spread : Tensor();
}

}  // namespace

Tensor where_counted(const Tensor& x, const Array& mask) {
  const Tensor flags = aligned_mask({x.backend(), mask}, x.shape());
  if (!flags) return {};
  const Shape rows(x.shape().begin(), x.shape().begin() + flags.rank());
  const Array counts = broadcast_to(flags, rows).download();
  Ints counted = iota(0, counts.size());
  std::erase_if(counted, [&](int64_t row) { return !counts.at<bool>(row); });
  return take(reshape(x, {counts.size(), element_count(IntSpan(x.shape()).subspan(rows.size()))}),
              0, std::move(counted));
}

}  // namespace opdiff
