#pragma once

// What a reader should know besides the verdict.

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "opdiff/facts/coverage.h"
#include "opdiff/facts/evidence.h"
#include "opdiff/stage.h"
#include "opdiff/terms.h"

namespace opdiff::fact {

struct NewerOpset {
  int64_t opset;
  int64_t newest_known;
};

struct MalformedOp {
  OpName op;
  std::string problem;
};

// They ran, with the types of their inputs.
struct MalformedOps {
  std::vector<MalformedOp> ops;
};

struct GivenTensor {
  std::string name;
  std::string origin;  // a file, or the label of tensors in memory
};

struct GraphCut {
  GivenTensor at;
};

struct ConvertedInput {
  GivenTensor input;
  DType from;
  DType to;
  int64_t changed;
};

struct IgnoredInputs {
  std::vector<GivenTensor> tensors;
};

struct IgnoredRecorded {
  std::vector<std::string> names;
};

struct GeneratedInput {
  std::string name;
  Shape shape;
  double low = 0;
  double high = 0;
  std::optional<int64_t> counts_from;  // or else it is uniform over that range
};

struct GeneratedInputs {
  std::vector<GeneratedInput> inputs;
  std::vector<std::pair<std::string, int64_t>> guessed_dimensions;
  std::vector<std::pair<std::string, Shape>> guessed_shapes;
};

struct InitialisedVariables {
  std::vector<std::string> names;
};

// A policy was given, and no precision for it to hand out.
struct IdlePolicy {
  PolicyKind policy;
};

struct AlreadyRewritten {};

struct ChangedAmpLists {
  std::vector<std::string> variables;  // each NAME=VALUE
};

// Converting every op is harsher than the framework's own mixed precision.
struct HarshPolicy {
  Framework framework;
};

struct RecordedPrecision {
  Format format;
};

struct ReferenceNan {
  OpName op;
  Evidence evidence;
};

struct SecondFault {
  OpName op;
  Cause cause;
  Evidence evidence;
};

struct LaterFailure {
  OpFailure failure;
};

// The graph clamps values to FP16's range, and the reference does not.
struct Clamps {
  double largest;
  std::vector<std::string> ops;
};

// The run agrees if constants are cut to one of these sizes, as converters cut them.
struct ClampingCures {
  std::vector<double> curing;
  std::vector<double> failing;
  double drift = 0;  // the worst of those that cure
};

struct QuantiserFlips {
  int64_t count;
  double drift;  // if they counted
};

// Gradients are over their usual tolerance, by rounding that no one op dominates.
struct SpreadRounding {
  double drift;
  double usual_tolerance;
  double limit;
};

// A recording of other inputs would look the same.
struct CulpritReadsInputs {};

// A limit or a failed device ended this stage. The report holds what was found before.
struct Interruption {
  Stage stage;
  Obstacle obstacle;
};

struct NothingWritten {
  Obstacle obstacle;
};

struct UnequalSamples {
  size_t first;
  size_t second;
};

// The order of the tensors is that of the file, for want of the model.
struct FileOrder {};

// A custom backward whose forward is made of steps, and so has no derivative to be held to.
struct SurrogateGradient {
  OpName op;
};

// Values lie so near the edge of a quantiser's step that a sound runtime may put them on either
// side. That can move the outputs this far, and so the tolerance is wider.
struct NearTies {
  double drift;
  double usual_tolerance;
};

// Both sides run the quantised file, so the run does not show what quantising has cost.
struct NoOriginal {};

// The recipe has no scale for a whole tensor of activations, which is all that calibration fixes.
struct IdleCalibration {};

// The run agrees, but would not if this op rounded as that runtime's kernel does.
struct WeakKernel {
  OpName op;
  Kernels kernels;
  InnerValues holds;
  Format format;
  double drift;  // of the outputs
  std::string versions;
};

// The tensors did not fit in the limit on memory, so the oldest were moved to a temporary file.
struct Spilled {
  int64_t bytes;  // the most at one time
  int64_t limit;
};

using Note =
    std::variant<Text, NewerOpset, MalformedOps, GraphCut, ConvertedInput, IgnoredInputs,
                 IgnoredRecorded, GeneratedInputs, InitialisedVariables, IdlePolicy,
                 AlreadyRewritten, ChangedAmpLists, HarshPolicy, RecordedPrecision, ReferenceNan,
                 SecondFault, LaterFailure, Clamps, ClampingCures, QuantiserFlips, SpreadRounding,
                 CulpritReadsInputs, Interruption, NothingWritten, UnequalSamples, FileOrder,
                 SurrogateGradient, NearTies, NoOriginal, IdleCalibration, WeakKernel, Spilled>;

}  // namespace opdiff::fact
