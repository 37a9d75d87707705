#include "ops/layers/recurrent.h"

#include "core/error.h"
#include "ops/layers/linear.h"
#include "ops/layers/normalization.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/layout.h"

namespace opdiff::ops {
namespace {

// From one step's projected inputs and the state to the next state.
using Cell = std::function<Tensors(const Tensor&, const Tensors&)>;

Tensor project(const Tensor& x, const Tensor& weights, const Tensor& bias) {
  return affine(matmul(x, transposed(weights)), {}, bias);
}

Tensors gates_of(const Tensor& x, int64_t gates, int64_t axis = -1) {
  return x ? split(x, axis, Ints(gates, x.size(axis) / gates)) : Tensors(gates);
}

RecurrentResult unroll(const RecurrentLayer& layer, const Cell& cell) {
  if (layer.inputs.rank() != 3) {
    throw OpError("its input must have three axes, but is {}", to_string(layer.inputs.shape()));
  }
  const Tensor projected = project(layer.inputs, layer.input_weights, layer.input_bias);
  const int64_t steps = projected.size(0);
  Tensors state = layer.state;
  const Tensor sequence(projected.backend(), projected.dtype(),
                        join(Ints{steps}, state[0].shape()));
  for (int64_t step = 0; step < steps; ++step) {
    const int64_t time = layer.reverse ? steps - 1 - step : step;
    Tensors next = cell(entry(projected, 0, time), state);
    Tensor output = next[0];
    if (layer.lengths) {
      // Past its end a sequence keeps its state and gives zeros.
      const Tensor active = insert_axis(layer.lengths, -1) > static_cast<double>(time);
      output = select(active, output, scalar_like(output, 0));
      for (size_t part = 0; part < next.size(); ++part) {
        next[part] = select(active, next[part], state[part]);
      }
    }
    copy_into(entry(sequence, 0, time), output);
    state = std::move(next);
  }
  return {sequence, state};
}

}  // namespace

RecurrentResult simple_rnn(const RecurrentLayer& layer) {
  const Tensor weights = product_operand(layer.recurrent_weights);
  return unroll(layer, [&](const Tensor& x, const Tensors& state) {
    return Tensors{layer.activations[0](x + project(state[0], weights, layer.recurrent_bias))};
  });
}

RecurrentResult gru(const RecurrentLayer& layer, bool linear_before_reset) {
  const Tensors weights = gates_of(product_operand(layer.recurrent_weights), 3, 0);
  const Tensors bias = gates_of(layer.recurrent_bias, 3);
  return unroll(layer, [&](const Tensor& projected, const Tensors& state) {
    const Tensors x = gates_of(projected, 3);
    const Tensor& hidden = state[0];
    const Tensor update = layer.activations[0](x[0] + project(hidden, weights[0], bias[0]));
    const Tensor reset = layer.activations[0](x[1] + project(hidden, weights[1], bias[1]));
    const Tensor recalled = linear_before_reset ? reset * project(hidden, weights[2], bias[2])
                                                : project(reset * hidden, weights[2], bias[2]);
    return Tensors{(-update + 1) * layer.activations[1](x[2] + recalled) + update * hidden};
  });
}

RecurrentResult lstm(const RecurrentLayer& layer, const Tensor& peepholes, bool couple_forget) {
  const Tensor weights = product_operand(layer.recurrent_weights);
  const Tensors peep = gates_of(peepholes, 3);
  return unroll(layer, [&](const Tensor& x, const Tensors& state) {
    const Tensors sums = gates_of(x + project(state[0], weights, layer.recurrent_bias), 4);
    const auto gate = [&](size_t index, const Tensor& cell) {
      return layer.activations[0](peepholes ? sums[index] + peep[index] * cell : sums[index]);
    };
    const Tensor input = gate(0, state[1]);
    const Tensor forget = couple_forget ? -input + 1 : gate(2, state[1]);
    const Tensor cell = forget * state[1] + input * layer.activations[1](sums[3]);
    return Tensors{gate(1, cell) * layer.activations[2](cell), cell};
  });
}

}  // namespace opdiff::ops
