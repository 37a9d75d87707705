#pragma once

// What to do about a fault, and why `opdiff fix` did what it did.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "opdiff/facts/evidence.h"

namespace opdiff::fact {

// What usually cures this cause, in an op of this format.
struct UsualCure {
  Cause cause;
  Format format;
};

enum class Step : uint8_t {
  convert_again,
  change_runtime,
  widen_much,
  remove_clamps,
  lower_loss_scale,
  report_kernel,
  report_compiler,
  follow_original,
  reduce_range,
  try_reduce_range,
  quantise_less,
  quantise_again,
  widen_bias_scale
};

struct WidenBefore {
  OpName op;
};

struct ScaleLoss {
  double scale;
  Framework framework;
};

struct IgnorePadding {
  std::string mask;
};

using Advice = std::variant<Text, UsualCure, Step, WidenBefore, ScaleLoss, IgnorePadding>;

struct KeptOnRequest {};

struct LargeValue {
  TensorRole role;
  std::string tensor;
  double magnitude;
  bool fits;  // but without the headroom
};

// How far the op is off on the reference's own inputs.
struct OwnError {
  double drift;
};

struct HarmfulRounding {
  Format format;
  std::optional<double> drift;  // of the outputs, if this op alone was tried in that format
  std::optional<std::variant<OwnError, Evidence>> sign;
};

// The op stays in FP32 though no sample shows it to do harm.
struct Precaution {
  enum class Kind : uint8_t {
    makes_whole_number,
    running_sum,
    narrow_variance,
    large_in_other_layer,
    large_scores
  };
  Kind kind;
  std::string op;  // the one that makes the whole number, or the one in the other layer
};

// The drift is the outputs' when only this op is quantised.
struct CostlyToQuantise {
  double drift;
  QuantisationCause why;
};

using KeepReason =
    std::variant<Text, KeptOnRequest, LargeValue, HarmfulRounding, Precaution, CostlyToQuantise>;

struct Rewrite {
  enum class Kind : uint8_t {
    two_pass_variance,
    divide_operand,
    scale_queries,
    log_softmax,
    larger_epsilon
  };
  Kind kind;
  double epsilon = 0;
  std::vector<std::string> ops;
};

struct TryLossScale {};

struct Bf16Suffices {
  double drift;
};

// It would spare some of the ops that stay in FP32.
using BetterCure = std::variant<Text, Rewrite, TryLossScale, Bf16Suffices>;

// The ops that stay in FP32, for the framework's own tools.
struct KeepList {
  Framework framework = Framework::onnx;
  std::vector<std::string> ops;
  std::vector<std::string> amp_variables;  // TensorFlow's, each NAME=VALUE
};

// That list as one tool takes it.
struct ToolList {
  std::string tool;
  std::string text;  // safe to print, and to paste
};

// The ops that are not to be quantised.
struct ExclusionList {
  std::vector<OpName> ops;
};

using KeepLists = std::variant<KeepList, std::vector<ToolList>, ExclusionList>;

}  // namespace opdiff::fact
