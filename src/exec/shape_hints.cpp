#include "exec/shape_hints.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

namespace opdiff {
namespace {

// Every order of the axes is tried.
constexpr size_t most_hinted_axes = 6;

std::optional<Ints> fitting_order(const Dimensions& declared, const Shape& shape) {
  if (shape.size() > most_hinted_axes) return std::nullopt;
  Ints order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  do {
    Shape permuted;
    for (const int64_t axis : order) permuted.push_back(shape[axis]);
    if (fits(declared, permuted)) return order;
  } while (std::ranges::next_permutation(order).found);
  return std::nullopt;
}

}  // namespace

std::string shape_hint(const Dimensions& declared, const Shape& shape) {
  if (const std::optional<Ints> order = fitting_order(declared, shape)) {
    return fmt::format(". Its axes may be in another order: x.transpose({}) would fit",
                       fmt::join(*order, ", "));
  }
  Shape batched = shape;
  batched.insert(batched.begin(), 1);
  if (fits(declared, batched)) return ". It may lack the batch axis: x[None] would fit";
  if (const std::optional<Ints> order = fitting_order(declared, batched)) {
    return fmt::format(
        ". It may lack the batch axis, and have its axes in another order: x[None].transpose({}) "
        "would fit",
        fmt::join(*order, ", "));
  }
  if (!shape.empty() && fits(declared, Shape(shape.begin() + 1, shape.end())))
    return ". It has one axis too many: x[0] would fit, and each sample needs a file of its own";
  return "";
}

}  // namespace opdiff
