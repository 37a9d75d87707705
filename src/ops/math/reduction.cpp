#include "ops/math/reduction.h"

#include <algorithm>

#include "ops/math/arithmetic.h"
#include "ops/movement/layout.h"

namespace opdiff::ops {

Tensor reduce(Reduce op, const Tensor& x, IntSpan axes) {
  const Ints reduced = resolve_axes(axes, x.rank());
  if (reduced.empty()) return x;
  // One reduction, so that the accumulator sees every term. Adjacent axes need no copy.
  const int64_t first = reduced.front();
  Ints order = join(iota(0, first), reduced);
  Shape result = x.shape();
  Shape terms;
  for (int64_t axis = first; axis < x.rank(); ++axis) {
    if (std::ranges::binary_search(reduced, axis)) {
      terms.push_back(std::exchange(result[axis], 1));
    } else {
      order.push_back(axis);
    }
  }
  const IntSpan kept = result;
  const Shape lines{element_count(kept.first(first)), element_count(terms),
                    element_count(kept.subspan(first))};
  return reshape(reduce_axis(op, reshape(permute(x, order), lines), 1), result);
}

Tensor sum(const Tensor& x, IntSpan axes) { return reduce(Reduce::sum, x, axes); }

Tensor mean(const Tensor& x, IntSpan axes) {
  double terms = 1;
  for (const int64_t axis : resolve_axes(axes, x.rank()))
    terms *= static_cast<double>(x.size(axis));
  return sum(x, axes) / terms;
}

Tensor log_sum_exp(const Tensor& x, IntSpan axes) {
  const Tensor largest = reduce(Reduce::maximum, x, axes);
  // An infinite shift would turn a row of -inf into NaN.
  const Tensor shift = select(is_infinite(largest, true, true), scalar_like(x, 0), largest);
  return log(sum(exp(x - shift), axes)) + shift;
}

Tensor arg_extreme(Reduce op, const Tensor& x, int64_t axis, bool last) {
  if (!last) return reduce_axis(op, x, axis);
  return -reduce_axis(op, flip(x, axis), axis) + static_cast<double>(x.size(axis) - 1);
}

Tensor cumulate(const Tensor& x, int64_t axis, Cumulation how) {
  const int64_t size = x.size(axis);
  Tensor result = scan(how.op, how.reverse ? flip(x, axis) : x, axis);
  if (how.exclusive && size > 0) {
    const Tensor start = reduce_axis(how.op, narrow(x, axis, 0, 0), axis);
    result = concat(Tensors{start, narrow(result, axis, 0, size - 1)}, axis);
  }
  return how.reverse ? flip(result, axis) : result;
}

// Each pass doubles how far back an element has summed. No one shift would suit every prefix.
Tensor log_cumulative_sum_exp(const Tensor& x, int64_t axis) {
  Tensor result = clone(x);
  const int64_t size = x.size(axis);
  for (int64_t reach = 1; reach < size; reach *= 2) {
    const Tensor later = narrow(result, axis, reach, size - reach);
    const Tensor earlier = narrow(result, axis, 0, size - reach);
    // Equal infinities have no difference.
    const Tensor gap = select(equal(later, earlier), scalar_like(x, 0), abs(later - earlier));
    copy_into(later, maximum(later, earlier) + unary(Unary::log1p, exp(-gap)));
  }
  return result;
}

}  // namespace opdiff::ops
