#pragma once

// Measures what quantising does to the operands of one op, over any number of runs.

#include <vector>

#include "exec/quantised/operand.h"
#include "policy/quantised_op.h"

namespace opdiff {

// Which channel each value of an operand belongs to.
struct ChannelLayout {
  bool across_rows = false;  // a channel is a row, and not a place along the summed axis
  int64_t span = 1;          // so many neighbours make one, as a convolution's kernel does
};

struct OperandProbe {
  // `after` is what the scheme has made of `x`. Adds all but the loss.
  void look_at(const ProductOperand& x, const ProductOperand& after, const Scheme& applied,
               ChannelLayout layout);
  // The few channels that stand far above the others, the largest first.
  Ints outliers() const;
  double typical_peak() const;

  bool is_complete = false;  // a weight need be seen only once
  ScalingLoss loss;
  std::optional<Scheme> scheme;
  Interval range;
  std::optional<Interval> fixed;
  ChannelLayout channels;
  std::vector<float> peaks;  // of each channel
  // The noise in the other channels, and what it would be without the outliers.
  double noise_beside_outliers = 0;
  double noise_without_outliers = 0;
};

struct ProductProbe {
  OperandProbe activations;
  OperandProbe weights;
  FixedRanges ranges;  // as they were seen
};

// For a tensor with its channels and groups along its last axis.
void probe_rows(const Tensor& x, const Scheme& scheme, std::optional<Interval> fixed,
                OperandProbe& probe);

}  // namespace opdiff
