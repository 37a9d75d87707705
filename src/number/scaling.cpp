#include "number/scaling.h"

#include <algorithm>
#include <vector>

#include "core/shape.h"
#include "core/vectorised.h"

namespace opdiff {
namespace {

// A task has about this many values, so that they are still in the cache for its second pass.
constexpr int64_t values_per_task = 1 << 16;

float power_of_two(int exponent) { return std::ldexp(1.0F, std::clamp(exponent, -127, 127)); }

int exponent_above(float x) { return std::ilogb(x) + (x == power_of_two(std::ilogb(x)) ? 0 : 1); }

// Takes a value in units of the scale to the nearest element, with no branch.
template <bool IsInteger>
class ElementRounder {
 public:
  explicit ElementRounder(const Scheme& scheme)
      : round_({IsInteger ? Format::fp16 : scheme.element, false}),
        largest_(static_cast<float>(traits(scheme.element).largest)),
        // A symmetric range leaves out the lowest integer.
        lowest_(scheme.has_zero_point() ? 0 : -largest_),
        beyond_(scheme.saturates ? largest_
                                 : static_cast<float>(traits(scheme.element).overflowed())) {}

  // As if the element's range had no end.
  float unlimited(float x, float zero) const {
    if constexpr (!IsInteger) return round_(x);
    // The sum has no fraction. Where it is inexact for that, the value is far out of range.
    constexpr float shift = 0x1.8p23F;
    return ((x + shift) - shift) + zero;
  }

  float limited(float q) const {
    const float below = IsInteger ? lowest_ : -beyond_;
    const float raised = q < lowest_ ? below : q;
    return q > largest_ ? beyond_ : raised;
  }

 private:
  Rounder<float> round_;
  float largest_;
  float lowest_;
  float beyond_;
};

// Part of one row, with a scale and a zero point for each value.
struct Line {
  const float* x;
  const float* scales;
  const float* zeros;
  int64_t size;
};

template <bool IsInteger, bool GivesCodes>
OPDIFF_VECTORISED void quantise_line(const ElementRounder<IsInteger> round, const Line line,
                                     float* out) {
#pragma omp simd
  for (int64_t i = 0; i < line.size; ++i) {
    const float q = round.limited(round.unlimited(line.x[i] / line.scales[i], line.zeros[i]));
    out[i] = GivesCodes ? q : (q - line.zeros[i]) * line.scales[i];
  }
}

template <bool IsInteger>
OPDIFF_VECTORISED ScalingLoss measure_line(const ElementRounder<IsInteger> round, const Line line) {
  double signal = 0;
  double noise = 0;
  double clipping = 0;
  double flushing = 0;
  int32_t nonzero = 0;
  int32_t clipped = 0;
  int32_t flushed = 0;
#pragma omp simd reduction(+ : signal, noise, clipping, flushing, nonzero, clipped, flushed)
  for (int64_t i = 0; i < line.size; ++i) {
    const float x = line.x[i];
    const float wanted = round.unlimited(x / line.scales[i], line.zeros[i]);
    const float q = round.limited(wanted);
    const float after = (q - line.zeros[i]) * line.scales[i];
    const float error = after - x;
    const float clipped_error = q != wanted ? error : 0;
    const float flushed_error = after == 0 ? error : 0;
    signal += double{x} * x;
    noise += double{error} * error;
    clipping += double{clipped_error} * clipped_error;
    flushing += double{flushed_error} * flushed_error;
    nonzero += x != 0 ? 1 : 0;
    clipped += clipped_error != 0 ? 1 : 0;
    flushed += flushed_error != 0 ? 1 : 0;
  }
  return {signal, noise, clipping, flushing, nonzero, clipped, flushed};
}

OPDIFF_VECTORISED void widen_ranges(const float* x, int64_t size, float* lows, float* highs) {
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) {
    lows[i] = x[i] < lows[i] ? x[i] : lows[i];
    highs[i] = x[i] > highs[i] ? x[i] : highs[i];
  }
}

// One task takes a rectangle of whole blocks.
class Scaler {
 public:
  Scaler(const Scheme& scheme, const Matrices& x, Interval tensor, const ScalingResults& results)
      : scheme_(scheme),
        x_(x),
        tensor_(tensor),
        results_(results),
        // Where the tensor's range is all that counts, any block will do.
        block_height_(scheme.is_per_tensor() ? 1 : x.block_height(scheme)),
        block_width_(x.block_width(scheme)) {
    const auto whole_blocks = [](int64_t wanted, int64_t block) {
      return std::max<int64_t>(wanted / block, 1) * block;
    };
    task_width_ = std::min(
        whole_blocks(std::max<int64_t>(values_per_task / block_height_, 128), block_width_),
        x.width);
    task_height_ = whole_blocks(values_per_task / task_width_, block_height_);
  }

  int64_t tasks() const { return x_.count * bands() * strips(); }

  template <bool IsInteger>
  ScalingLoss run(int64_t task) const {
    const int64_t matrix = task / strips() / bands();
    const int64_t top = task / strips() % bands() * task_height_;
    const int64_t left = task % strips() * task_width_;
    const int64_t size = std::min(task_width_, x_.width - left);
    const ElementRounder<IsInteger> round(scheme_);
    const ScaleStep of_tensor = step_for(scheme_, tensor_, tensor_);
    std::vector<float> scales(size, of_tensor.scale);
    std::vector<float> zeros(size, of_tensor.zero);
    ScalingLoss loss;
    for (int64_t row = top; row < std::min(top + task_height_, x_.height); ++row) {
      const int64_t at = (matrix * x_.height + row) * x_.width + left;
      if (row % block_height_ == 0 && !scheme_.is_per_tensor())
        find_steps(matrix, row, left, scales, zeros);
      const Line line{x_.data + at, scales.data(), zeros.data(), size};
      if (results_.values) quantise_line<IsInteger, false>(round, line, results_.values + at);
      if (results_.codes) quantise_line<IsInteger, true>(round, line, results_.codes + at);
      if (results_.loss) loss.add(measure_line(round, line));
    }
    if (results_.steps && scheme_.is_per_tensor() && top == 0) results_.steps[matrix] = of_tensor;
    return loss;
  }

 private:
  int64_t bands() const { return ceil_div(x_.height, task_height_); }
  int64_t strips() const { return ceil_div(x_.width, task_width_); }

  // Of the blocks that begin in this row. The two lists hold the columns' ranges on the way.
  void find_steps(int64_t matrix, int64_t top, int64_t left, std::vector<float>& scales,
                  std::vector<float>& zeros) const {
    const auto size = std::ssize(scales);
    std::ranges::fill(scales, 0);
    std::ranges::fill(zeros, 0);
    for (int64_t row = top; row < std::min(top + block_height_, x_.height); ++row) {
      widen_ranges(x_.data + (matrix * x_.height + row) * x_.width + left, size, scales.data(),
                   zeros.data());
    }
    const int64_t band = matrix * ceil_div(x_.height, block_height_) + top / block_height_;
    int64_t block = band * ceil_div(x_.width, block_width_) + left / block_width_;
    for (int64_t first = 0; first < size; first += block_width_, ++block) {
      const auto count = static_cast<size_t>(std::min(block_width_, size - first));
      const std::span lows(&scales[first], count);
      const std::span highs(&zeros[first], count);
      const Interval range = count == 1 ? Interval{lows[0], highs[0]}
                                        : Interval{interval_of(lows).low, interval_of(highs).high};
      const ScaleStep step = step_for(scheme_, range, tensor_);
      std::ranges::fill(lows, step.scale);
      std::ranges::fill(highs, step.zero);
      if (results_.steps) results_.steps[block] = step;
    }
  }

  Scheme scheme_;
  Matrices x_;
  Interval tensor_;
  ScalingResults results_;
  int64_t block_height_;
  int64_t block_width_;
  int64_t task_height_ = 0;
  int64_t task_width_ = 0;
};

OPDIFF_VECTORISED Interval interval_of_line(const float* x, int64_t size) {
  float low = 0;
  float high = 0;
#pragma omp simd reduction(min : low) reduction(max : high)
  for (int64_t i = 0; i < size; ++i) {
    const float known = x[i] == x[i] ? x[i] : 0;
    low = known < low ? known : low;
    high = known > high ? known : high;
  }
  return {std::min(low, 0.0F), std::max(high, 0.0F)};
}

float two_level_scale(float peak, float tensor_peak, float largest) {
  const FormatTraits& e4m3 = traits(Format::e4m3fn);
  static const Rounder<float> to_e4m3({Format::e4m3fn});
  static const auto least = static_cast<float>(e4m3.smallest_normal());
  const auto most = static_cast<float>(e4m3.largest);
  const float global = tensor_peak / (most * largest);
  return to_e4m3(std::clamp(peak / largest / global, least, most)) * global;
}

}  // namespace

Interval interval_of(std::span<const float> values) {
  return interval_of_line(values.data(), std::ssize(values));
}

ScaleStep step_for(const Scheme& scheme, Interval group, Interval tensor) {
  const auto largest = static_cast<float>(traits(scheme.element).largest);
  const auto least = static_cast<float>(scheme.least_peak);
  if (scheme.has_zero_point()) {
    const float scale = std::max(group.high - group.low, least) / largest;
    return {scale, std::nearbyint(std::abs(group.low) / scale)};
  }
  const float peak = group.peak();
  if (scheme.scale == ScaleKind::two_level)
    return {two_level_scale(peak, std::max(tensor.peak(), least), largest)};
  if (scheme.scale == ScaleKind::exact || std::isinf(peak))
    return {std::max(peak, least) / largest};
  if (peak / largest == 0) return {power_of_two(-127)};
  if (scheme.scale == ScaleKind::up) return {power_of_two(exponent_above(peak / largest))};
  const int top = std::ilogb(largest);
  if (scheme.scale == ScaleKind::ceil) return {power_of_two(exponent_above(peak) - top)};
  const int digits =
      traits(scheme.element).is_integer() ? top : traits(scheme.element).fraction_bits;
  const bool rounds_up = scheme.scale == ScaleKind::even &&
                         std::ldexp(peak, -std::ilogb(peak)) >= 2 - std::ldexp(1.0F, -digits - 1);
  return {power_of_two(std::ilogb(peak) + (rounds_up ? 1 : 0) - top)};
}

void ScalingLoss::add(const ScalingLoss& other) {
  signal += other.signal;
  noise += other.noise;
  clipping_noise += other.clipping_noise;
  flushing_noise += other.flushing_noise;
  nonzero += other.nonzero;
  clipped += other.clipped;
  flushed += other.flushed;
}

double ScalingLoss::sqnr() const {
  if (!std::isfinite(noise)) return -HUGE_VAL;
  return noise == 0 ? HUGE_VAL : 10 * std::log10(signal / noise);
}

int64_t Matrices::block_height(const Scheme& scheme) const {
  const int64_t wanted = sums_down ? scheme.length : scheme.rows;
  return wanted == Scheme::all ? height : std::min(wanted, height);
}

int64_t Matrices::block_width(const Scheme& scheme) const {
  const int64_t wanted = sums_down ? scheme.rows : scheme.length;
  return wanted == Scheme::all ? width : std::min(wanted, width);
}

void quantise_matrices(const Scheme& scheme, const Matrices& x, Interval tensor,
                       const ScalingResults& results, const Parallel& parallel) {
  if (x.count * x.height * x.width == 0) return;
  const Scaler scaler(scheme, x, tensor, results);
  const bool is_integer = traits(scheme.element).is_integer();
  // They are added in order, so that no sum depends on the threads.
  std::vector<ScalingLoss> losses(results.loss ? scaler.tasks() : 0);
  parallel(scaler.tasks(), [&](int64_t task) {
    const ScalingLoss loss = is_integer ? scaler.run<true>(task) : scaler.run<false>(task);
    if (results.loss) losses[task] = loss;
  });
  for (const ScalingLoss& loss : losses) results.loss->add(loss);
}

}  // namespace opdiff
