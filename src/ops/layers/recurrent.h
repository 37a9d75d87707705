#pragma once

// One direction of a recurrent layer. The gates lie in ONNX's order: input, output, forget, cell
// for an LSTM, and update, reset, hidden for a GRU.

#include <functional>
#include <vector>

#include "tensor/tensor.h"

namespace opdiff::ops {

using Activation = std::function<Tensor(const Tensor&)>;

struct RecurrentLayer {
  Tensor inputs;             // [time, batch, features]
  Tensor input_weights;      // [gates * hidden, features]
  Tensor recurrent_weights;  // [gates * hidden, hidden]
  Tensor input_bias;         // [gates * hidden], or absent
  Tensor recurrent_bias;     // likewise
  Tensor lengths;            // [batch], or absent
  Tensors state;             // each [batch, hidden]: the hidden state, then an LSTM's cell
  std::vector<Activation> activations;
  bool reverse = false;
};

struct RecurrentResult {
  Tensor sequence;  // [time, batch, hidden]
  Tensors state;
};

RecurrentResult simple_rnn(const RecurrentLayer& layer);
RecurrentResult gru(const RecurrentLayer& layer, bool linear_before_reset);
// The peepholes are [3 * hidden], or absent.
RecurrentResult lstm(const RecurrentLayer& layer, const Tensor& peepholes, bool couple_forget);

}  // namespace opdiff::ops
