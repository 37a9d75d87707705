#pragma once

// The words that options and reports share. `name_of` gives each as commands and JSON spell it.

#include <array>
#include <cstdint>
#include <string_view>

namespace opdiff {

enum class Verdict : uint8_t { agree, diverged, incomplete };

enum class Cause : uint8_t {
  overflow,
  underflow,
  cancellation,
  rounding,
  wrong_result,
  layout,
  conversion,
  invalid,
  wrong_gradient,
  clipping
};

// From the least to the most telling.
enum class Effect : uint8_t { harmless, unknown, harmful };

enum class Framework : uint8_t { onnx, tensorflow, pytorch };

// Which ops get the low precision.
enum class PolicyKind : uint8_t { all, tf_amp, tf_amp_2_22, torch_amp };

enum class TargetKind : uint8_t { emulated, cuda, recorded };

// The runtime whose 16-bit kernels the target follows inside an op.
enum class Kernels : uint8_t { onnxruntime_cuda, pytorch_cuda };

// What such a kernel holds in 16 bits, besides its operands and its result.
enum class InnerValues : uint8_t {
  none,
  steps,              // the result of each step of its formula
  product,            // a convolution's sums, before the bias is added
  running_sum,        // after each term
  outer_running_sum,  // the same, but only along an axis that is not the last
  scattered_sum,      // of the updates that meet in one element
  batch_variance,     // a norm's mean and variance, at a batch above 1
  scores              // of attention
};

// How a GPU's matrix products are asked for: as the frameworks do, or with every sum in FP32.
enum class CublasMode : uint8_t { frameworks, strict };

// Whether more digits or more range could cure it.
constexpr bool is_of_precision(Cause cause) {
  return cause <= Cause::rounding || cause == Cause::clipping;
}

constexpr std::string_view name_of(Verdict verdict) {
  return std::array{"agree", "diverged", "incomplete"}.at(static_cast<size_t>(verdict));
}

constexpr std::string_view name_of(Cause cause) {
  constexpr std::array names{"overflow",       "underflow", "cancellation", "rounding",
                             "wrong-result",   "layout",    "conversion",   "invalid",
                             "wrong-gradient", "clipping"};
  return names.at(static_cast<size_t>(cause));
}

constexpr std::string_view name_of(Effect effect) {
  return std::array{"harmless", "unknown", "harmful"}.at(static_cast<size_t>(effect));
}

constexpr std::string_view name_of(Framework framework) {
  return std::array{"onnx", "tensorflow", "pytorch"}.at(static_cast<size_t>(framework));
}

constexpr std::string_view name_of(PolicyKind kind) {
  return std::array{"all", "tf-amp", "tf-amp-2.22", "torch-amp"}.at(static_cast<size_t>(kind));
}

constexpr std::string_view name_of(Kernels kernels) {
  return std::array{"onnxruntime-cuda", "pytorch-cuda"}.at(static_cast<size_t>(kernels));
}

constexpr std::string_view name_of(CublasMode mode) {
  return std::array{"frameworks", "strict"}.at(static_cast<size_t>(mode));
}

constexpr std::string_view name_of(TargetKind kind) {
  return std::array{"emulated", "cuda", "recorded"}.at(static_cast<size_t>(kind));
}

}  // namespace opdiff
