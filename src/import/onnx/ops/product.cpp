#include "import/onnx/ops/op_table.h"
#include "ops/layers/linear.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/indexing.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

Lowering bind_gemm(Binding& node) {
  const double alpha = node.real("alpha", 1);
  const double beta = node.real("beta", 1);
  const bool transpose_a = node.flag("transA");
  const bool transpose_b = node.flag("transB");
  return [=](const Operands& in) {
    const Tensor a = transpose_a && in[0].rank() > 1 ? transposed(in[0]) : in[0];
    const Tensor b = transpose_b ? transposed(in[1]) : in[1];
    if (Tensor whole = whole_product(a, b, alpha, in.optional(2), beta)) return whole;
    const Tensor product = matrix_product(a, b);
    const DType type = alpha == 1 && beta == 1 ? product.dtype() : product.backend().real();
    const auto scaled = [&](const Tensor& x, double factor) {
      return (is_float(x.dtype()) ? x : cast(x, type)) * factor;
    };
    // As in a BLAS, a zero beta means that C is not read, whatever it holds.
    if (!in.has(2) || beta == 0) return scaled(product, alpha);
    return scaled(product, alpha) + broadcast_to(scaled(in[2], beta), product.shape());
  };
}

Lowering bind_einsum(Binding& node) {
  return
      [equation = node.text("equation")](const Operands& in) { return einsum(equation, in.all()); };
}

Lowering bind_grouped_matmul(Binding& node) {
  return [transposes = node.flag("transB")](const Operands& in) {
    const Tensor products = grouped_product(in[0], transposes ? transposed(in[1]) : in[1], in[2]);
    return in.has(3) ? products + gather(in[3], in[2], 0) : products;
  };
}

Lowering bind_determinant(Binding& node) {
  node.has_no_bound("a runtime may pivot in another order");
  return [](const Operands& in) { return determinant(in[0]); };
}

}  // namespace

OpRows product_ops() {
  return {
      {"MatMul", Role::product,
       plain([](const Operands& in) { return matrix_product(in[0], in[1]); })},
      {"Gemm", Role::product, bind_gemm},
      {"Einsum", Role::product, bind_einsum},
      {"GroupedMatMul", Role::product, bind_grouped_matmul},
      {"Det", Role::general, bind_determinant},
  };
}

}  // namespace opdiff::onnx
