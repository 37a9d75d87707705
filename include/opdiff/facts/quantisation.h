#pragma once

// Why quantising an op loses what it does.

#include <string>
#include <variant>

#include "opdiff/facts/text.h"
#include "opdiff/number.h"
#include "opdiff/statistics.h"

namespace opdiff::fact {

enum class QuantisedTensor : uint8_t { activations, weights, result };

// The steps are as fine as the format allows.
struct CoarseSteps {
  QuantisedTensor tensor;
  double sqnr;  // in decibels
};

// A few channels set a scale that the others share.
struct OutlierChannels {
  QuantisedTensor tensor;
  Ints channels;     // the largest first
  bool are_outputs;  // or else they lie along the summed axis
  double largest;
  double typical;  // of the other channels' largest values
};

struct ClippedValues {
  QuantisedTensor tensor;
  double share;  // of the values
  double largest;
  double limit;    // of a fixed scale; 0 if a scale that was rounded down has cut them
  bool saturates;  // or else they became NaN or infinite
};

struct SmallValuesLost {
  QuantisedTensor tensor;
  double share;  // of the values that were not zero
};

// Its scale is the product of the operands' scales, and too small for it to fit INT32.
struct BiasClipped {
  std::string name;
  int64_t count;
  Element worst;  // the original's value is its reference
};

// The figures are the error of the op's result.
struct NarrowSums {
  bool in_pairs;  // of INT8 products, in 16 bits; or else in a tensor core's FP8 accumulator
  double error;
  double error_with_wide_sums;
};

using QuantisationCause = std::variant<Text, CoarseSteps, OutlierChannels, ClippedValues,
                                       SmallValuesLost, BiasClipped, NarrowSums>;

}  // namespace opdiff::fact
