#include "ops/math/reduction.h"
#include "import/onnx/ops/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/layout.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

using Reducer = Tensor (*)(const Tensor&, IntSpan);

template <Reduce op>
Tensor folded(const Tensor& x, IntSpan axes) {
  return reduce(op, x, axes);
}

OpRow reduction(std::string_view type, Role role, Reducer reducer, int64_t axes_input_since = 18) {
  return {type, role, [=](Binding& node) -> Lowering {
            const Binding::List given = node.list("axes", 1, axes_input_since);
            const bool keep = node.flag("keepdims", true);
            const bool empty_means_all = !node.flag("noop_with_empty_axes");
            return [=](const Operands& in) {
              Ints axes = given(in).value_or(Ints());
              if (axes.empty() && empty_means_all) axes = iota(0, in[0].rank());
              const Tensor result = reducer(in[0], axes);
              return keep ? result : squeeze(result, axes);
            };
          }};
}

OpRow global_pool(std::string_view type, Role role, Reducer reducer) {
  return {type, role,
          plain([=](const Operands& in) { return reducer(in[0], iota(2, in[0].rank())); })};
}

OpRow extreme(std::string_view type, Reduce op) {
  return {type, Role::general, [op](Binding& node) -> Lowering {
            const int64_t axis = node.integer("axis", 0);
            const bool keep = node.flag("keepdims", true);
            const bool last = node.flag("select_last_index");
            node.yields(DType::i64);
            node.ranks({axis, 0});
            return [=](const Operands& in) {
              const Tensor result = arg_extreme(op, in[0], axis, last);
              return keep ? result : entry(result, axis, 0);
            };
          }};
}

OpRow cumulative(std::string_view type, Role role, Reduce op) {
  return {type, role, [op](Binding& node) -> Lowering {
            const Cumulation how{op, node.flag("exclusive"), node.flag("reverse")};
            return
                [how](const Operands& in) { return cumulate(in[0], in.scalar<int64_t>(1), how); };
          }};
}

Lowering bind_global_lp_pool(Binding& node) {
  return [p = static_cast<double>(node.integer("p", 2))](const Operands& in) {
    const Tensor sums = sum(power(abs(in[0]), scalar_like(in[0], p)), iota(2, in[0].rank()));
    return power(sums, scalar_like(sums, 1 / p));
  };
}

Lowering bind_log_cumulative_sum(Binding& node) {
  return [axis = node.integer("axis", 0)](const Operands& in) {
    return log_cumulative_sum_exp(in[0], axis);
  };
}

}  // namespace

OpRows reduction_ops() {
  return {
      reduction("ReduceSum", Role::sum, sum, 13),
      reduction("ReduceMean", Role::sum, mean),
      reduction("ReduceProd", Role::general, folded<Reduce::product>),
      reduction("ReduceMin", Role::general, folded<Reduce::minimum>),
      reduction("ReduceMax", Role::general, folded<Reduce::maximum>),
      reduction("ReduceLogSumExp", Role::general, log_sum_exp),
      reduction("ReduceLogSum", Role::general,
                [](const Tensor& x, IntSpan axes) { return log(sum(x, axes)); }),
      reduction("ReduceL1", Role::sum,
                [](const Tensor& x, IntSpan axes) { return sum(abs(x), axes); }),
      reduction("ReduceL2", Role::sum,
                [](const Tensor& x, IntSpan axes) { return sqrt(sum(x * x, axes)); }),
      reduction("ReduceSumSquare", Role::sum,
                [](const Tensor& x, IntSpan axes) { return sum(x * x, axes); }),
      global_pool("GlobalAveragePool", Role::sum, mean),
      global_pool("GlobalMaxPool", Role::general, folded<Reduce::maximum>),
      {"GlobalLpPool", Role::sum, bind_global_lp_pool},
      {"LogCumSumExp", Role::general, bind_log_cumulative_sum},
      extreme("ArgMin", Reduce::arg_minimum),
      extreme("ArgMax", Reduce::arg_maximum),
      cumulative("CumSum", Role::sum, Reduce::sum),
      cumulative("CumProd", Role::general, Reduce::product),
  };
}

}  // namespace opdiff::onnx
