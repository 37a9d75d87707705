#pragma once

// What was seen at a culprit or a finding.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "opdiff/facts/changes.h"
#include "opdiff/facts/quantisation.h"
#include "opdiff/source.h"
#include "opdiff/terms.h"

namespace opdiff::fact {

enum class TensorRole : uint8_t { result, input, constant };

// A format's range has cut into one of the op's tensors.
struct LostValues {
  enum class Fate : uint8_t { infinite, zero, subnormal, overflowed_inside, clamped };
  Fate fate;
  Format format;
  TensorRole role;
  std::string tensor;  // empty for a result
  Shape shape;
  int64_t count;
  double largest;
  Ints largest_at;
};

// Its result is finite, but the squares of its inputs pass FP32's range inside it.
struct SquaresOverflow {};

// An attribute such as stash_type makes the op's inner steps FP16, and they leave its range.
struct NarrowSteps {
  Cause cause;
};

// An op, perhaps the culprit itself, makes the culprit's error much larger.
struct Amplification {
  OpName op;
  bool is_culprit;
  bool subtracts;
  double factor;  // 0 if only a few elements lost all their digits, or results flipped
};

// The culprit only adds the last bit that takes a value over the step of an op such as Ceil.
struct TippedStep {
  OpName op;
  double drift_of_input;
  double share_of_culprit;
};

struct EarlierFinding {
  OpName op;
  Cause cause;
  double rise;
};

// No one op dominates. These are the outputs' drifts before the culprit and with it.
struct BuildUp {
  double before;
  double after;
  std::optional<EarlierFinding> mostly_from;
};

struct RoundingError {
  Format format;
  bool in_sums;
  double drift;  // of this op alone
  std::optional<Amplification> amplification;
  std::optional<TippedStep> tipped;
  std::optional<BuildUp> build_up;
};

struct OpFailure {
  OpName op;
  std::vector<Shape> inputs;
  Ints iterations;
  std::string error;
};

// How the target leaves the reference's path.
enum class PathSplit : uint8_t { somehow, other_branch, leaves_loop_early, stays_in_loop };

// Drifting inputs gave its result another shape than the reference's.
struct DriftedShape {
  Shape target;
  Shape reference;
};

// A kernel's result does not have the shape that its inputs call for.
struct WrongShape {
  Shape got;
  Shape expected;
};

// Where in a tensor the wrong elements lie.
struct ErrorPlace {
  enum class Pattern : uint8_t { scattered, everywhere, from_first, from_product, box, borders };
  Pattern pattern = Pattern::scattered;
  Ints first;
  bool has_gaps = false;  // a few after the first are right
  int64_t product = 0;    // of a batch
  Ints box_begin;
  Ints box_end;
};

// A precision that was not asked for, and would explain a result.
struct LowerPrecision {
  Format format;
  bool is_accumulator;  // or else the operands'
};

struct OutsideBound {
  Shape shape;
  int64_t count;
  ErrorPlace place;
  bool all_nan;
  bool all_zero;
  Element worst;
  double radius;  // at the worst
  std::optional<LowerPrecision> fits;
};

// The right values, with the axes in another order.
struct Permutation {
  Ints order;
  bool is_assumed;  // the kernel read them as if they had that order, and did not write them so
};

struct OperandValues {
  std::string name;
  Statistics values;
};

// The reference's NaN begins here.
struct NanValues {
  TensorRole role;
  Shape shape;
  int64_t count = 0;
  Ints first;
  std::vector<OperandValues> operands;
  std::optional<OpName> infinity_from;
  bool is_only_recorded = false;  // opdiff cannot compute the op
};

struct AddedOp {};
struct AlteredOp {
  std::vector<OpChange> changes;
};
struct CoarseConstants {};

// No tensor of the original has this result's values, and nothing after it agrees again.
struct Departure {
  std::optional<OpName> last_agreeing;
  std::optional<OpName> nearest;  // the original's op whose result is most like it
  double distance = 0;            // from that
};

// A converted model leaves its original here, even in FP64.
struct ConversionFault {
  using Difference = std::variant<CoarseConstants, ChangedConstant, AddedOp, AlteredOp, Departure>;
  Difference difference;
  std::optional<BuildUp> build_up;
};

// Where a recording's bound is too wide to tell, it is held to the emulation of the same ops.
struct BeyondEmulation {
  double drift;
  double emulated_drift;
};
struct EmulationOverflows {};

// The search was cut short, and all that is known is how far the op's result has drifted.
struct Unexplained {
  double drift;
};

// What a custom backward has done wrong.
struct WrongGradient {
  std::string operand;  // of the forward function, whose gradient this is
  std::string victim;   // the node of autograd that was still to read what it overwrote
  double drift = 0;
  Element worst;
};

struct QuantisationLoss {
  QuantisationCause why;
  std::optional<BuildUp> build_up;
};

// A runtime's result is what x86 without VNNI gives, which adds two INT8 products in 16 bits.
struct SaturatedPairs {
  OpName op;
  double drift;            // of the recorded tensor from the exact one
  double drift_if_paired;  // and from one that was computed that way
};

using Evidence =
    std::variant<Text, LostValues, SquaresOverflow, NarrowSteps, RoundingError, OpFailure,
                 PathSplit, DriftedShape, WrongShape, OutsideBound, Permutation, NanValues,
                 ConversionFault, BeyondEmulation, EmulationOverflows, Unexplained, WrongGradient,
                 QuantisationLoss, SaturatedPairs>;

// A list has no shape.
struct OpShapes {
  std::vector<std::optional<Shape>> inputs;
  std::vector<std::optional<Shape>> results;
};

using Signature = std::variant<Text, OpShapes>;

// Which elements a closeup counts as wrong.
struct Wrong {
  enum class If : uint8_t { different, nan, not_finite, off, off_and_not_small, outside_bound };
  If condition;
  double tolerance = 0;
};

using WrongElements = std::variant<Text, Wrong>;

}  // namespace opdiff::fact
