#include "ops/math/activation.h"
#include "import/tensorflow/ops/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction.h"
#include "ops/movement/indexing.h"

namespace opdiff::tf {
namespace {

using namespace ops;

constexpr double selu_alpha = 1.6732632423543772;
constexpr double selu_scale = 1.0507009873554805;

OpRow activation(std::string_view types, Tensor (*apply)(const Tensor&)) {
  return {types, Role::general, plain([apply](const Operands& in) { return apply(in[0]); })};
}

// It takes the gradient, and then the activation's input or its result.
OpRow slope(std::string_view types, Tensor (*derivative)(const Tensor&)) {
  return {types, Role::scale,
          plain([derivative](const Operands& in) { return in[0] * derivative(in[1]); })};
}

Tensor as_factor(const Tensor& condition, const Tensor& like) {
  return cast(condition, like.dtype());
}

Lowering bind_leaky_relu(Binding& node) {
  return [alpha = node.real("alpha", 0.2F)](const Operands& in) {
    return leaky_relu(in[0], scalar_like(in[0], alpha));
  };
}

Lowering bind_leaky_relu_gradient(Binding& node) {
  return [alpha = node.real("alpha", 0.2F)](const Operands& in) {
    return select(in[1] > 0, in[0], in[0] * alpha);
  };
}

// Both give the loss of each row, and its gradient.
Results cross_entropy(const Operands& in) {
  const Tensor logits = broadcast_to(in[0], broadcast_shapes(in[0].shape(), in[1].shape()));
  const Tensor loss = sum(in[1] * -log_softmax(logits, 1), Ints{1});
  return Tensors{entry(loss, 1, 0), softmax(logits, 1) - in[1]};
}

Results sparse_cross_entropy(const Operands& in) {
  const Tensor& logits = in[0];
  const Tensor labels = insert_axis(non_negative(in[1]), 1);
  const Tensor loss = -gather_elements(log_softmax(logits, 1), labels, 1);
  const Tensor wanted = equal(labels, coordinates(logits.backend(), logits.shape(), 1));
  return Tensors{entry(loss, 1, 0), softmax(logits, 1) - as_factor(wanted, logits)};
}

}  // namespace

OpRows activation_ops() {
  using X = const Tensor&;
  return {
      activation("Relu", relu),
      activation("Relu6", [](X x) { return clamp(x, 0, 6); }),
      activation("Elu", [](X x) { return elu(x, 1); }),
      activation("Selu", [](X x) { return elu(x, selu_alpha) * selu_scale; }),
      activation("Softplus", softplus),
      activation("Softsign", softsign),
      activation("Softmax", [](X x) { return softmax(x, -1); }),
      activation("LogSoftmax", [](X x) { return log_softmax(x, -1); }),
      {"LeakyRelu", Role::general, bind_leaky_relu, ""},

      slope("ReluGrad", [](X x) { return as_factor(x > 0, x); }),
      slope("Relu6Grad", [](X x) { return as_factor(minimum(x > 0, x < 6), x); }),
      slope("EluGrad", [](X y) { return select(y < 0, y + 1, scalar_like(y, 1)); }),
      slope("SeluGrad",
            [](X y) {
              return select(y < 0, y + selu_alpha * selu_scale, scalar_like(y, selu_scale));
            }),
      slope("SoftplusGrad", sigmoid),
      slope("SoftsignGrad", [](X x) { return reciprocal((abs(x) + 1) * (abs(x) + 1)); }),
      {"LeakyReluGrad", Role::scale, bind_leaky_relu_gradient, ""},

      {"SoftmaxCrossEntropyWithLogits", Role::general, plain(cross_entropy), "T", "loss backprop"},
      {"SparseSoftmaxCrossEntropyWithLogits", Role::general, plain(sparse_cross_entropy), "T",
       "loss backprop"},
  };
}

}  // namespace opdiff::tf
