// Reductions, and the products that end in one.

#include <algorithm>

#include "import/tensorflow/ops/op_table.h"
#include "ops/layers/linear.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction.h"
#include "ops/movement/layout.h"

namespace opdiff::tf {
namespace {

using namespace ops;

Bind reducing(std::function<Tensor(const Tensor&, IntSpan)> apply) {
  return [apply = std::move(apply)](Binding& node) -> Lowering {
    return [apply, keep = node.flag("keep_dims")](const Operands& in) {
      const Ints axes = in.integers(1);
      const Tensor result = apply(in[0], axes);
      return keep ? result : squeeze(result, axes);
    };
  };
}

Bind reducing(Reduce op) {
  return reducing([op](const Tensor& x, IntSpan axes) { return reduce(op, x, axes); });
}

Bind finding(Reduce op) {
  return [op](Binding& node) -> Lowering {
    node.yields(node.type("output_type", DType::i64));
    if (const std::optional<int64_t> axis = node.constant_integer(1)) node.ranks({*axis, 0});
    return [op](const Operands& in) {
      const auto axis = in.scalar<int64_t>(1);
      return entry(reduce_axis(op, in[0], axis), axis, 0);
    };
  };
}

Bind cumulating(Reduce op) {
  return [op](Binding& node) -> Lowering {
    return [how = Cumulation{op, node.flag("exclusive"), node.flag("reverse")}](
               const Operands& in) { return cumulate(in[0], in.scalar<int64_t>(1), how); };
  };
}

Results half_sum_of_squares(const Operands& in) {
  return reshape(sum(in[0] * in[0], iota(0, in[0].rank())), {}) * 0.5;
}

Bind multiplying(const char* first_flag, const char* second_flag) {
  return [=](Binding& node) -> Lowering {
    node.yields(node.type("Tout", node.input_type(0)));
    return [first = node.flag(first_flag), second = node.flag(second_flag)](const Operands& in) {
      return matmul(first ? transposed(in[0]) : in[0], second ? transposed(in[1]) : in[1]);
    };
  };
}

Lowering bind_einsum(Binding& node) {
  return
      [equation = node.text("equation")](const Operands& in) { return einsum(equation, in.all()); };
}

}  // namespace

OpRows reduction_ops() {
  return {
      {"Sum", Role::sum, reducing(Reduce::sum)},
      {"Mean", Role::sum, reducing(mean)},
      {"Prod", Role::general, reducing(Reduce::product)},
      {"Max", Role::general, reducing(Reduce::maximum)},
      {"Min", Role::general, reducing(Reduce::minimum)},
      {"Any", Role::general, reducing(Reduce::maximum), ""},
      {"All", Role::general, reducing(Reduce::minimum), ""},
      {"ArgMax", Role::general, finding(Reduce::arg_maximum)},
      {"ArgMin", Role::general, finding(Reduce::arg_minimum)},
      {"Cumsum", Role::sum, cumulating(Reduce::sum)},
      {"Cumprod", Role::general, cumulating(Reduce::product)},
      {"L2Loss", Role::sum, plain(half_sum_of_squares)},

      {"MatMul", Role::product, multiplying("transpose_a", "transpose_b")},
      {"BatchMatMul BatchMatMulV2", Role::product, multiplying("adj_x", "adj_y")},
      {"BatchMatMulV3", Role::product, multiplying("adj_x", "adj_y"), "Ta Tb Tout"},
      {"Einsum", Role::product, bind_einsum},
  };
}

}  // namespace opdiff::tf
