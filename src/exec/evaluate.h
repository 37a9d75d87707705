#pragma once

// Precision belongs here and not in the ops: round the inputs, compute in FP32, round each result
// once. That gives every op the numerics of a fused kernel.

#include <span>
#include <vector>

#include "policy/plan.h"
#include "tensor/primitives.h"

namespace opdiff {

// A tensor that a format's range has cut into.
struct Clipping {
  bool is_input;
  size_t index;
  Format format;
  RangeLoss loss;
  int64_t size = 0;
  // Its values before the rounding. Those of a large tensor are computed again.
  std::function<Tensor()> before;
};

struct OpResult {
  Tensors inputs;  // as the op saw them
  Tensors outputs;
  std::vector<Clipping> clippings;
  int64_t choice = 0;  // the branch that an If takes, or whether a Loop goes on
  bool skipped = false;
  bool dead = false;  // skipped, but only as a branch that was not taken is
};

// Throws OpError, UnsupportedError or LimitError, with no word of the node.
OpResult evaluate_op(const Graph& graph, const Node& node, const OpNumerics& numerics,
                     Backend& backend, std::span<const Tensor> inputs);

}  // namespace opdiff
