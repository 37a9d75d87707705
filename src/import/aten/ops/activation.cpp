// Activations and dropout, with their gradients.

#include "ops/math/activation.h"

#include <numbers>

#include "import/aten/op_table.h"
#include "ops/math/arithmetic.h"

namespace opdiff::aten {
namespace {

using namespace ops;

Tensor one_minus(const Tensor& x) { return scalar_like(x, 1) - x; }

Tensor gelu_slope(const Tensor& x) {
  const double density = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return (unary(Unary::erf, x * (std::numbers::sqrt2 / 2)) + 1) * 0.5 +
         x * (exp(x * x * -0.5) * density);
}

Tensor slope_of_gelu_by_tanh(const Tensor& x) {
  constexpr double cubic = 0.044715;
  const double factor = std::sqrt(2 / std::numbers::pi);
  const Tensor square = x * x;
  const Tensor gate = tanh((x + square * x * cubic) * factor);
  return (gate + 1) * 0.5 +
         x * 0.5 * one_minus(gate * gate) * ((square * (3 * cubic) + 1) * factor);
}

Results lower_silu_backward(const Arguments& in) {
  const Tensor gate = sigmoid(in["self"]);
  return in["grad_output"] * gate * (in["self"] * one_minus(gate) + 1);
}

Results lower_softplus(const Arguments& in) {
  const Tensor scaled = in["self"] * in["beta"];
  return select(in["threshold"] < scaled, in["self"], softplus(scaled) / in["beta"]);
}

// A row that is all -inf gives zeros.
Results lower_safe_softmax(const Arguments& in) {
  const Tensor x = with_an_axis(in["self"]);
  const int64_t axis = in.integer("dim");
  const Tensor is_blind = is_infinite(reduce_axis(Reduce::maximum, x, axis), true, false);
  return select(is_blind, scalar_like(x, 0), softmax(select(is_blind, scalar_like(x, 0), x), axis));
}

Results lower_softmax_backward(const Arguments& in) {
  const Tensor y = with_an_axis(in["output"]);
  const Tensor incoming = with_an_axis(in["grad_output"]);
  return y * (incoming - reduce_axis(Reduce::sum, incoming * y, in.integer("dim")));
}

Results lower_log_softmax_backward(const Arguments& in) {
  const Tensor incoming = with_an_axis(in["grad_output"]);
  return incoming - exp(in["output"]) * reduce_axis(Reduce::sum, incoming, in.integer("dim"));
}

Results lower_dropout(const Arguments& in) {
  const double kept = in.has("train") && !in.flag("train") ? 1 : 1 - in.number("p");
  const Tensor scale = in.constant(kept == 0 ? 0 : 1 / kept);
  return Tensors{in["input"] * in["chosen"] * scale, in.raw("chosen")};
}

Tensor unless_at_most(const Arguments& in, const Tensor& otherwise, const Tensor& instead) {
  return select(binary(Binary::less_equal, in["self"], in.compared("threshold", "self")), instead,
                otherwise);
}

}  // namespace

Rows activation_rows() {
  using In = const Arguments&;
  using enum InnerRounding;
  return {{"relu", "self", [](In in) { return relu(in["self"]); }, none},
          {"threshold", "self threshold value",
           [](In in) { return unless_at_most(in, in["self"], in["value"]); }},
          {"threshold_backward", "grad_output self threshold",
           [](In in) { return unless_at_most(in, in["grad_output"], in.constant(0)); }},
          {"leaky_relu", "self negative_slope",
           [](In in) { return leaky_relu(in["self"], in["negative_slope"]); }},
          {"gelu", "self approximate",
           [](In in) {
             return in.text("approximate") == "tanh" ? gelu_by_tanh(in["self"]) : gelu(in["self"]);
           },
           none},
          {"gelu_backward", "grad_output self approximate",
           [](In in) {
             const bool by_tanh = in.text("approximate") == "tanh";
             return in["grad_output"] * (by_tanh ? slope_of_gelu_by_tanh : gelu_slope)(in["self"]);
           },
           none},
          {"silu", "self", [](In in) { return in["self"] * sigmoid(in["self"]); }, none},
          {"silu_backward", "grad_output self", lower_silu_backward, none},
          {"softplus", "self beta threshold", lower_softplus},
          {"sigmoid_backward", "grad_output output",
           [](In in) { return in["grad_output"] * one_minus(in["output"]) * in["output"]; }},
          {"tanh_backward", "grad_output output",
           [](In in) { return in["grad_output"] * one_minus(in["output"] * in["output"]); }},
          {"_softmax", "self dim",
           [](In in) { return softmax(with_an_axis(in["self"]), in.integer("dim")); }, none},
          {"_safe_softmax", "self dim", lower_safe_softmax, none},
          {"_log_softmax", "self dim",
           [](In in) { return log_softmax(with_an_axis(in["self"]), in.integer("dim")); }},
          {"_softmax_backward_data", "grad_output output dim", lower_softmax_backward},
          {"_log_softmax_backward_data", "grad_output output dim", lower_log_softmax_backward},
          {"native_dropout", "input p train chosen", lower_dropout, steps, 2},
          {"native_dropout_backward", "grad_output mask scale",
           [](In in) { return in["grad_output"] * in["mask"] * in["scale"]; }}};
}

}  // namespace opdiff::aten
