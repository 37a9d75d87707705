// Ops that choose positions by value.

#include "import/aten/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction.h"
#include "ops/movement/indexing.h"

namespace opdiff::aten {
namespace {

using namespace ops;

// The values and their indices.
Tensors top_of(const Arguments& in, const Tensor& x, int64_t axis, int64_t count, bool largest) {
  const auto top_among = [&](const Tensor& values) {
    return count == 1 && largest ? reduce_axis(Reduce::arg_maximum, values, axis)
                                 : top_indices(values, axis, count, largest);
  };
  const Tensor own = count == 1 && !largest && !in.has("k") && !in.has("descending")
                         ? reduce_axis(Reduce::arg_minimum, x, axis)
                         : top_among(x);
  const auto last = static_cast<double>(x.size(axis) - 1);
  const Tensor chosen = clamp(reshape(in.raw("chosen"), own.shape()), 0, last);
  Tensor at_chosen = gather_elements(x, chosen, axis);
  if (in.has("sorted") && !in.flag("sorted"))
    at_chosen = gather_elements(at_chosen, top_among(at_chosen), axis);
  const Tensor is_good = is_as_good(in, at_chosen, gather_elements(x, own, axis));
  const Tensor indices = select(reduce_axis(Reduce::minimum, is_good, axis), chosen, own);
  return {gather_elements(x, indices, axis), indices};
}

Tensors extreme_of(const Arguments& in, bool largest) {
  const Tensor x = with_an_axis(in["self"]);
  if (in.has("dim")) return top_of(in, x, in.integer("dim"), 1, largest);
  return top_of(in, reshape(x, {x.size()}), 0, 1, largest);
}

Rows extremes(std::string_view op, std::string_view position, Reduce fold) {
  using In = const Arguments&;
  const bool largest = fold == Reduce::maximum;
  return {
      {op, "self",
       [fold](In in) { return reduce(fold, in["self"], iota(0, in.raw("self").rank())); }},
      {op, "self other", [fold](In in) { return binary(step_of(fold), in["self"], in["other"]); }},
      {op, "self dim chosen", [largest](In in) { return extreme_of(in, largest); },
       InnerRounding::none, 2},
      {position, "self dim chosen", [largest](In in) { return extreme_of(in, largest)[1]; },
       InnerRounding::none}};
}

Results lower_sort(const Arguments& in) {
  const Tensor x = with_an_axis(in["self"]);
  return top_of(in, x, in.integer("dim"), x.size(in.integer("dim")), in.flag("descending"));
}

Results lower_topk(const Arguments& in) {
  return top_of(in, with_an_axis(in["self"]), in.integer("dim"), in.integer("k"),
                in.flag("largest"));
}

}  // namespace

Tensor is_as_good(const Arguments& in, const Tensor& at_chosen, const Tensor& best) {
  const Tensor x = in["self"];
  if (in.is_bounding() || !is_float(x.dtype()))
    return logical_not(maximum(at_chosen < best, best < at_chosen));
  // A mask's constant says nothing of the size of the values.
  const Tensor sizes = abs(reshape(x, {x.size()}));
  const Tensor scale =
      reduce_axis(Reduce::maximum, select(sizes < 6e4, sizes, scalar_like(x, 0)), 0);
  const double slack = in.declared_type("self") == DType::bf16 ? 0.1 : 0.02;
  return logical_not(maximum(scale, abs(best)) * slack < abs(at_chosen - best));
}

Rows ranking_rows() {
  Rows rows = extremes("max", "argmax", Reduce::maximum);
  std::ranges::move(extremes("min", "argmin", Reduce::minimum), std::back_inserter(rows));
  rows.push_back(
      {"sort", "self dim descending -stable chosen", lower_sort, InnerRounding::none, 2});
  rows.push_back({"topk", "self k dim largest sorted chosen", lower_topk, InnerRounding::none, 2});
  return rows;
}

}  // namespace opdiff::aten
