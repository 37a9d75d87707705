#pragma once

#include <functional>
#include <map>

#include "number/scaling.h"
#include "tensor/tensor.h"

namespace opdiff {

struct ProductProbe;

// The range of the activations that meet each of an op's weights, by that weight's input.
using FixedRanges = std::map<size_t, Interval>;

// How one op is quantised.
struct QuantisedOp {
  // By a recipe, in its products with the inputs that are `weights`.
  Recipe recipe;
  std::vector<size_t> weights;
  FixedRanges ranges;
  bool on_tensor_cores = false;
  bool in_one_call = false;       // a GPU's library takes each whole sum, and splits it itself
  ProductProbe* probe = nullptr;  // if set, it learns what the products lose

  // Or by changes to whole inputs, and to the first result.
  using Change = std::function<Tensor(const Tensor&)>;
  std::map<size_t, Change> inputs;
  Change result;
};

}  // namespace opdiff
