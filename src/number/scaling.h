#pragma once

// Quantises matrices of FP32 values by a scheme: x becomes (q - zero) * scale.

#include <functional>
#include <optional>
#include <span>

#include "number/recipe.h"

namespace opdiff {

// It always holds 0.
struct Interval {
  float low = 0;
  float high = 0;

  float peak() const { return std::max(-low, high); }
  void include(Interval other) {
    low = std::min(low, other.low);
    high = std::max(high, other.high);
  }
  bool operator==(const Interval&) const = default;
};

// NaN does not count.
Interval interval_of(std::span<const float> values);

struct ScaleStep {
  float scale;
  float zero = 0;
};

// The scale and zero point of a group with this range, in a tensor with that one.
ScaleStep step_for(const Scheme& scheme, Interval group, Interval tensor);

// The sums are of squares.
struct ScalingLoss {
  double signal = 0;
  double noise = 0;
  double clipping_noise = 0;
  double flushing_noise = 0;
  int64_t nonzero = 0;
  int64_t clipped = 0;
  int64_t flushed = 0;  // not zero before, zero after

  void add(const ScalingLoss& other);
  // Signal to noise, in decibels.
  double sqnr() const;
};

// Dense matrices, one after another.
struct Matrices {
  const float* data;
  int64_t count;
  int64_t height;
  int64_t width;
  bool sums_down;  // the summed axis is the height, and not the width

  // The size of the blocks that share a scale.
  int64_t block_height(const Scheme& scheme) const;
  int64_t block_width(const Scheme& scheme) const;
};

// What to compute. Any may be null.
struct ScalingResults {
  float* values = nullptr;
  float* codes = nullptr;      // q, in the layout of the values
  ScaleStep* steps = nullptr;  // one for each block, in that layout too
  ScalingLoss* loss = nullptr;
};

// Runs task(0) to task(count - 1), in any order.
using Parallel = std::function<void(int64_t count, const std::function<void(int64_t)>& task)>;

// `tensor` is the range behind a scale that covers the whole tensor. Values beyond it are clipped.
void quantise_matrices(const Scheme& scheme, const Matrices& x, Interval tensor,
                       const ScalingResults& results, const Parallel& parallel);

}  // namespace opdiff
