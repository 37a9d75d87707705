#include "ops/math/activation.h"
#include "import/onnx/ops/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/layout.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

OpRow simple(std::string_view type, Tensor (*apply)(const Tensor&)) {
  return {type, Role::general, plain([apply](const Operands& in) { return apply(in[0]); })};
}

OpRow with_alpha(std::string_view type, float fallback, Tensor (*apply)(const Tensor&, double)) {
  return {type, Role::general, [=](Binding& node) -> Lowering {
            const double alpha = node.real("alpha", fallback);
            return [=](const Operands& in) { return apply(in[0], alpha); };
          }};
}

// Before opset 13 these treat every axis from the given one on as a single axis.
OpRow along_axis(std::string_view type, Tensor (*apply)(const Tensor&, int64_t)) {
  return {type, Role::general, [=](Binding& node) -> Lowering {
            const bool flattens = node.opset() < 13;
            const int64_t axis = node.integer("axis", flattens ? 1 : -1);
            node.sums_over({axis, flattens});
            return [=](const Operands& in) {
              if (!flattens) return apply(in[0], axis);
              return reshape(apply(flatten(in[0], axis), 1), in[0].shape());
            };
          }};
}

Lowering bind_gelu(Binding& node) {
  using Form = Tensor (*)(const Tensor&);
  const Form form = node.choice<Form>("approximate", {{"none", gelu}, {"tanh", gelu_by_tanh}});
  return [form](const Operands& in) { return form(in[0]); };
}

// The activation of the first input, times the second.
OpRow gated(std::string_view type, const std::function<Lowering(Binding&)>& bind_gate) {
  return {type, Role::general, [bind_gate](Binding& node) -> Lowering {
            return [gate = bind_gate(node)](const Operands& in) {
              return gate(in).tensors[0] * in[1];
            };
          }};
}

Lowering bind_selu(Binding& node) {
  return [alpha = node.real("alpha", 1.67326319F), gamma = node.real("gamma", 1.05070102F)](
             const Operands& in) { return elu(in[0], alpha) * gamma; };
}

Lowering bind_hard_sigmoid(Binding& node) {
  return [alpha = node.real("alpha", 0.2F), beta = node.real("beta", 0.5F)](const Operands& in) {
    return hard_sigmoid(in[0], alpha, beta);
  };
}

Lowering bind_shrink(Binding& node) {
  return [threshold = node.real("lambd", 0.5F), bias = node.real("bias", 0)](const Operands& in) {
    return shrink(in[0], threshold, bias);
  };
}

}  // namespace

OpRows activation_ops() {
  const OpRow swish =
      with_alpha("Swish", 1, [](const Tensor& x, double alpha) { return x * sigmoid(x * alpha); });
  return {
      simple("Relu", relu),
      simple("Softplus", softplus),
      simple("Softsign", softsign),
      simple("Mish", [](const Tensor& x) { return x * tanh(softplus(x)); }),
      simple("HardSwish", [](const Tensor& x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }),
      with_alpha("Celu", 1, celu),
      with_alpha("Elu", 1, elu),
      with_alpha("ThresholdedRelu", 1, thresholded_relu),
      with_alpha(
          "LeakyRelu", 0.01F,
          [](const Tensor& x, double alpha) { return leaky_relu(x, scalar_like(x, alpha)); }),
      swish,
      gated("SwiGLU", swish.bind),
      gated("GeGLU", bind_gelu),
      {"PRelu", Role::general, plain([](const Operands& in) { return leaky_relu(in[0], in[1]); })},
      {"Gelu", Role::general, bind_gelu},
      {"Selu", Role::general, bind_selu},
      {"HardSigmoid", Role::general, bind_hard_sigmoid},
      {"Shrink", Role::general, bind_shrink},
      along_axis("Softmax", softmax),
      along_axis("LogSoftmax", log_softmax),
      along_axis("Hardmax", hardmax),
  };
}

}  // namespace opdiff::onnx
