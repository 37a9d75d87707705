#include <map>

#include "core/text.h"
#include "import/onnx/ops/op_table.h"
#include "ops/layers/recurrent.h"
#include "ops/math/activation.h"
#include "ops/math/arithmetic.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

using Layer = std::function<RecurrentResult(const RecurrentLayer&, const Tensor& peepholes)>;

struct Recurrence {
  std::vector<bool> reversed;                        // for each direction
  std::vector<std::vector<Activation>> activations;  // likewise
  bool batch_first;
  size_t states;
  Layer layer;
};

// Each activation takes as many parameters as it needs from the front of the two lists.
class ActivationReader {
 public:
  explicit ActivationReader(Binding& node)
      : alphas_(node.reals("activation_alpha")), betas_(node.reals("activation_beta")) {}

  Activation read(const std::string& name) {
    using Plain = Tensor (*)(const Tensor&);
    const std::map<std::string, Plain> plain{{"relu", relu},
                                             {"tanh", ops::tanh},
                                             {"sigmoid", sigmoid},
                                             {"softsign", softsign},
                                             {"softplus", softplus}};
    const std::string word = lowercase(name);
    if (plain.contains(word)) return plain.at(word);
    if (word == "leakyrelu") {
      return
          [a = next(alphas_, 0.01)](const Tensor& x) { return leaky_relu(x, scalar_like(x, a)); };
    }
    if (word == "elu") return [a = next(alphas_, 1)](const Tensor& x) { return elu(x, a); };
    if (word == "hardsigmoid") {
      return [a = next(alphas_, 0.2), b = next(betas_, 0.5)](const Tensor& x) {
        return hard_sigmoid(x, a, b);
      };
    }
    if (word == "thresholdedrelu")
      return [a = next(alphas_, 1)](const Tensor& x) { return thresholded_relu(x, a); };
    if (word == "affine")
      return [a = next(alphas_, 1), b = next(betas_, 0)](const Tensor& x) { return x * a + b; };
    if (word == "scaledtanh")
      return [a = next(alphas_, 1), b = next(betas_, 1)](const Tensor& x) {
        return ops::tanh(x * b) * a;
      };
    throw UnsupportedError("activation {}", name);
  }

 private:
  static double next(std::vector<double>& values, double fallback) {
    if (values.empty()) return fallback;
    const double value = values.front();
    values.erase(values.begin());
    return value;
  }

  std::vector<double> alphas_;
  std::vector<double> betas_;
};

std::vector<std::vector<Activation>> activations_of(Binding& node, size_t directions,
                                                    const std::vector<std::string>& defaults) {
  const std::vector<std::string> names = node.texts("activations");
  const size_t each = defaults.size();
  if (!names.empty() && names.size() < directions * each) {
    throw InputError("it needs {} activations, but has {}", directions * each, names.size());
  }
  const double clip = node.real("clip", 0);
  ActivationReader reader(node);
  std::vector<std::vector<Activation>> result(directions);
  for (size_t at = 0; at < directions * each; ++at) {
    const Activation bare = reader.read(names.empty() ? defaults[at % each] : names[at]);
    // The clip is for the gates' sums, and an LSTM's third activation takes the cell instead.
    const Activation clipped = [=](const Tensor& x) { return bare(clamp(x, -clip, clip)); };
    result[at / each].push_back(clip > 0 && at % each < 2 ? clipped : bare);
  }
  return result;
}

Tensors run(const Recurrence& spec, const Operands& in) {
  const auto time_first = [&](const Tensor& x) {
    return x && spec.batch_first ? move_axis(x, 0, 1) : x;
  };
  const Tensor inputs = time_first(in[0]);
  const int64_t gates = in[2].size(1);
  const Tensor zeros = full(inputs.backend(), inputs.dtype(), {inputs.size(1), in[2].size(2)}, 0);
  std::vector<Tensors> parts(1 + spec.states);
  for (size_t direction = 0; direction < spec.reversed.size(); ++direction) {
    const auto own = [&](const Tensor& x) {
      return x ? entry(x, 0, static_cast<int64_t>(direction)) : x;
    };
    const auto bias = [&](int64_t half) {
      return in.has(3) ? entry(reshape(own(in[3]), {2, gates}), 0, half) : Tensor();
    };
    RecurrentLayer layer{inputs, own(in[1]), own(in[2]), bias(0), bias(1), in.optional(4)};
    for (size_t state = 0; state < spec.states; ++state) {
      layer.state.push_back(in.has(5 + state) ? own(time_first(in[5 + state])) : zeros);
    }
    layer.activations = spec.activations[direction];
    layer.reverse = spec.reversed[direction];
    const RecurrentResult result = spec.layer(layer, own(in.optional(7)));
    parts[0].push_back(result.sequence);
    for (size_t state = 0; state < spec.states; ++state) {
      parts[1 + state].push_back(result.state[state]);
    }
  }
  const Tensor sequence = stack(parts[0], 1);
  Tensors outputs{spec.batch_first ? move_axis(sequence, 2, 0) : sequence};
  for (const Tensors& state : std::span(parts).subspan(1)) {
    outputs.push_back(time_first(stack(state, 0)));
  }
  return outputs;
}

Lowering bind(Binding& node, size_t states, const std::vector<std::string>& activations,
              Layer layer) {
  // The weights' shape says the same.
  node.ignore("hidden_size");
  const auto reversed = node.choice<std::vector<bool>>(
      "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
  const Recurrence spec{reversed, activations_of(node, reversed.size(), activations),
                        node.flag("layout"), states, std::move(layer)};
  return [spec](const Operands& in) { return run(spec, in); };
}

Lowering bind_rnn(Binding& node) {
  return bind(node, 1, {"Tanh"},
              [](const RecurrentLayer& layer, const Tensor&) { return simple_rnn(layer); });
}

Lowering bind_gru(Binding& node) {
  const bool linear = node.flag("linear_before_reset");
  return bind(node, 1, {"Sigmoid", "Tanh"},
              [=](const RecurrentLayer& layer, const Tensor&) { return gru(layer, linear); });
}

Lowering bind_lstm(Binding& node) {
  const bool coupled = node.flag("input_forget");
  return bind(node, 2, {"Sigmoid", "Tanh", "Tanh"},
              [=](const RecurrentLayer& layer, const Tensor& peepholes) {
                return lstm(layer, peepholes, coupled);
              });
}

}  // namespace

OpRows recurrent_ops() {
  return {
      {"RNN", Role::recurrent, bind_rnn},
      {"GRU", Role::recurrent, bind_gru},
      {"LSTM", Role::recurrent, bind_lstm},
  };
}

}  // namespace opdiff::onnx
