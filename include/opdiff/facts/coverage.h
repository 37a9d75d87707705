#pragma once

// What a verdict leaves out, and why.

#include <string>
#include <variant>

#include "opdiff/facts/text.h"
#include "opdiff/source.h"

namespace opdiff::fact {

// Why an op was not judged.
struct Omission {
  enum class Reason : uint8_t {
    stated,  // by `detail` alone
    not_needed,
    not_entered,
    after_skipped_op,
    after_interruption,
    unsupported,
    unsupported_form,
    endless_loop,
    random,
    wide_bound,
    wide_span,
    past_recording
  };
  Reason reason;
  std::string detail;

  bool operator==(const Omission&) const = default;
};

struct AbandonedOp {
  OpName op;
  Omission why;
};

struct UnsupportedOps {
  int64_t count;
};

struct MissingOutput {
  enum class Reason : uint8_t { branch_not_taken, not_recorded, foreign_type };
  std::string name;
  Reason reason;
  std::string type;
};

struct DeviceFailure {
  std::string error;
};

enum class Impasse : uint8_t {
  out_of_memory,
  nothing_to_compare,
  fix_not_verifiable,
  empty_input,
  autocast_is_off,
  compiled_with_random_ops
};

// Why a run is incomplete.
using Obstacle =
    std::variant<Text, AbandonedOp, UnsupportedOps, MissingOutput, DeviceFailure, Impasse>;

struct Padding {
  int64_t count;
  std::string mask;
};

struct MaskConstants {
  int64_t count;
};

// Parts that are zero but for rounding.
struct NoisyParts {
  int64_t count;  // of their elements
};

struct CloseProbabilities {
  double within;
};

enum class Leniency : uint8_t { rounding_noise, near_ties, quantiser_flips };

// What an output's drift does not count.
using Exemption =
    std::variant<Text, Padding, MaskConstants, NoisyParts, CloseProbabilities, Leniency>;

}  // namespace opdiff::fact
