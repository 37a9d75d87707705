// Ops that fold axes.

#include "ops/math/reduction.h"

#include "import/aten/op_table.h"
#include "ops/math/arithmetic.h"

namespace opdiff::aten {
namespace {

using namespace ops;

Row folding(std::string_view ops, Reduce op, InnerRounding rounding = InnerRounding::steps) {
  return {ops, "self dim",
          [op](const Arguments& in) {
            const Tensor x = with_an_axis(in["self"]);
            return reduce(op, x, reduced_axes(in, x));
          },
          rounding};
}

Row over_axes(std::string_view ops, Tensor (*formula)(const Tensor&, IntSpan)) {
  return {ops, "self dim", [formula](const Arguments& in) {
            const Tensor x = with_an_axis(in["self"]);
            return formula(x, reduced_axes(in, x));
          }};
}

// Unlike the other reductions, these take an empty list for no axes.
Row truth_of_all(std::string_view op, Reduce how) {
  return {op, "self dim", [how](const Arguments& in) {
            const Tensor x = cast(with_an_axis(in.raw("self")), DType::boolean);
            return element_count(in.result().shape) == x.size()
                       ? x
                       : reduce(how, x, reduced_axes(in, x));
          }};
}

Row running(std::string_view op, Reduce how) {
  // On a GPU these keep their running value in the tensor's own type.
  return {
      op, "self dim",
      [how](const Arguments& in) { return scan(how, with_an_axis(in["self"]), in.integer("dim")); },
      InnerRounding::steps_and_sums};
}

Row spread(std::string_view ops, bool takes_root) {
  return {ops, "self dim correction unbiased",
          [takes_root](const Arguments& in) {
            const Tensor x = with_an_axis(in["self"]);
            const Ints axes = reduced_axes(in, x);
            const Tensor centre = mean(x, axes);
            const Tensor deviation = x - centre;
            const double terms = static_cast<double>(x.size()) / static_cast<double>(centre.size());
            const double correction = in.number("correction", in.number("unbiased", 1));
            const Tensor variance =
                sum(deviation * deviation, axes) / std::max(terms - correction, 0.0);

            return Tensors{takes_root ? sqrt(variance) : variance, centre};
          },
          InnerRounding::none, 2};
}

Results lower_norm(const Arguments& in) {
  const Tensor size = abs(with_an_axis(in["self"]));
  const Ints axes = reduced_axes(in, size);
  const double order = in.number("ord", in.number("p", 2));
  if (std::isinf(order)) return reduce(order > 0 ? Reduce::maximum : Reduce::minimum, size, axes);
  if (order == 0) return sum(cast(cast(size, DType::boolean), size.dtype()), axes);
  if (order == 1) return sum(size, axes);
  if (order == 2) return sqrt(sum(size * size, axes));
  const Tensor total = sum(binary(Binary::power, size, in.constant(order)), axes);
  return binary(Binary::power, total, in.constant(1 / order));
}

}  // namespace

Tensor with_an_axis(const Tensor& x) { return x.rank() == 0 ? reshape(x, {1}) : x; }

Ints reduced_axes(const Arguments& in, const Tensor& x) {
  return in.has("dim") ? in.integers("dim") : iota(0, x.rank());
}

Rows reduction_rows() {
  return {folding("sum", Reduce::sum),
          folding("prod", Reduce::product, InnerRounding::steps_and_sums),
          folding("amax", Reduce::maximum),
          folding("amin", Reduce::minimum),
          over_axes("mean", mean),
          over_axes("logsumexp", log_sum_exp),
          truth_of_all("any", Reduce::maximum),
          truth_of_all("all", Reduce::minimum),
          running("cumsum", Reduce::sum),
          running("cumprod", Reduce::product),
          spread("var var_mean", false),
          spread("std std_mean", true),
          {"linalg_vector_norm norm", "self ord p dim", lower_norm, InnerRounding::none}};
}

}  // namespace opdiff::aten
