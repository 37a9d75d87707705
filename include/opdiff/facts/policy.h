#pragma once

// Why a policy gave an op its precision.

#include <string>
#include <variant>

#include "opdiff/source.h"

namespace opdiff::fact {

enum class PolicyRule : uint8_t {
  not_needed,
  no_floats,
  has_regions,
  kept_on_request,
  computes_parameter,
  declared,
  converts_all,
  already_rewritten,
  follows_merge,
  not_fp32,
  casts_to_fp32,
  makes_floats,
  has_weight,
  has_no_weight
};

struct AutocastListing {
  std::string type;
  bool is_lowered;
};

struct FollowsInput {
  std::string input;
  bool is_widest;  // or else the op follows this one, whatever the others are
};

// The op is a step of one call in PyTorch, whose kernel keeps FP32 between its steps.
struct InsideKernel {
  std::string call;
};

enum class AmpList : uint8_t { allow, infer, deny, clear, none };

struct AmpListing {
  enum class Standing : uint8_t {
    as_listed,
    output,
    fed,
    not_fp32,
    no_floats,
    denied,
    between_allowed,
    touches_converted,
    reads_variable,
    apart
  };
  std::string type;  // TensorFlow's
  AmpList list;
  Standing standing = Standing::as_listed;
  OpName denied_by;
};

using PrecisionReason =
    std::variant<PolicyRule, AutocastListing, FollowsInput, InsideKernel, AmpListing>;

}  // namespace opdiff::fact
