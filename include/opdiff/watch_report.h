#pragma once

// All that watching a program found. Its reports read this and nothing else.

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "opdiff/number.h"
#include "opdiff/run_report.h"

namespace opdiff::watch {

enum class Phase : uint8_t { forward, backward, optimizer };

enum class Cause : uint8_t {
  overflow,
  underflow,
  rounding,
  invalid,
  uninitialised,
  stale,
  cancellation,
  wrong_result,
  layout,
  wrong_gradient
};

// What made an op a suspect.
enum class Event : uint8_t {
  overflow,
  mask_overflow,  // a mask's large negative constant became -inf
  undefined,      // NaN in FP64 too
  pole,           // infinite in FP64 too, as log(0) is
  vanished,       // a pole or NaN at a zero that an earlier op had underflowed to
  lost_constant,
  written_nan,   // the program asked for NaN
  outside_data,  // NaN that no op made
  unseen_write,  // code outside the framework filled an allocation
  kernel,        // a kernel that cannot be run again in FP64
  received,      // from another process
  unwritten,
  stale_copy,
  lost_updates,
  checked,   // the check of its step has named it
  surrogate  // a custom backward whose forward has a derivative of zero
};

// As much of an op's meaning as causes and cures depend on.
enum class OpKind : uint8_t {
  other,
  movement,
  fill,
  clamp,
  equality,  // which is how a program tests for NaN
  sum,
  product,
  division,
  power,
  root,
  exponential,
  logarithm,
  probability,  // never zero in exact arithmetic, as a softmax or a sigmoid
  matrix_product,
  reduction,
  normalisation,
  loss,
  kernel,
  collective
};

// Where a suspect's values must not arrive wrong.
enum class Sink : uint8_t {
  result,
  loss,
  weight,
  buffer,
  state,
  tensor,
  loss_scale,
  replay,
  number,
  error
};

// What could not be seen, or judged.
enum class GapKind : uint8_t {
  kernel,  // only its results were seen
  compiled,
  device_graph,
  thread,
  process,
  rank,
  no_fp64,
  not_reproduced,
  failure,
  no_ops,
  no_sinks,
  unchecked_op,   // the check of a step has no bound for it
  unchecked_step  // a limit or a fault ended that check
};

enum class Ending : uint8_t { finished, stopped, failed, interrupted };

constexpr std::string_view name_of(Phase phase) {
  return std::array{"forward", "backward", "optimizer"}.at(static_cast<size_t>(phase));
}
constexpr std::string_view name_of(Cause cause) {
  constexpr std::array names{"overflow",      "underflow",     "rounding",     "invalid",
                             "uninitialised", "stale",         "cancellation", "wrong-result",
                             "layout",        "wrong-gradient"};
  return names.at(static_cast<size_t>(cause));
}
constexpr std::string_view name_of(Event event) {
  constexpr std::array names{"overflow",     "mask-overflow", "undefined",   "pole",
                             "vanished",     "lost-constant", "written-nan", "outside-data",
                             "unseen-write", "kernel",        "received",    "unwritten",
                             "stale-copy",   "lost-updates",  "checked",     "surrogate"};
  return names.at(static_cast<size_t>(event));
}
constexpr std::string_view name_of(OpKind kind) {
  constexpr std::array names{
      "other",         "movement",  "fill",        "clamp",          "equality",
      "sum",           "product",   "division",    "power",          "root",
      "exponential",   "logarithm", "probability", "matrix-product", "reduction",
      "normalisation", "loss",      "kernel",      "collective"};
  return names.at(static_cast<size_t>(kind));
}
constexpr std::string_view name_of(Sink sink) {
  constexpr std::array names{"result", "loss",       "weight", "buffer", "state",
                             "tensor", "loss-scale", "replay", "number", "error"};
  return names.at(static_cast<size_t>(sink));
}
constexpr std::string_view name_of(GapKind kind) {
  constexpr std::array names{"kernel",   "compiled",     "device-graph",   "thread",  "process",
                             "rank",     "no-fp64",      "not-reproduced", "failure", "no-ops",
                             "no-sinks", "unchecked-op", "unchecked-step"};
  return names.at(static_cast<size_t>(kind));
}
constexpr std::string_view name_of(Ending ending) {
  constexpr std::array names{"finished", "stopped", "failed", "interrupted"};
  return names.at(static_cast<size_t>(ending));
}

struct Line {
  std::string file;
  std::string short_file;  // from the program's folder, or from that of the libraries
  int64_t number = 0;
  std::string function;
  std::string text;
};

// One call of an op.
struct Site {
  std::string op;    // "aten.mul.Tensor"
  std::string type;  // "mul"
  std::string module;
  std::optional<Line> source;
  std::optional<Line> caller;  // the program's own line, where the source is in a library
  Phase phase = Phase::forward;
  int64_t step = 0;
  std::string node;  // of autograd, in the backward pass
  OpKind kind = OpKind::other;
  bool is_tensorflow = false;
  Ints iterations;  // of the loops around it in a graph, the outermost first
};

struct TensorFacts {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;
  Statistics statistics;
  std::optional<Site> producer;
  std::optional<double> element;  // its value at the suspect's first bad element
};

struct Suspect {
  Site site;
  Event event = Event::overflow;
  Cause cause = Cause::overflow;
  std::vector<TensorFacts> operands;
  std::vector<TensorFacts> forward_values;  // what a backward op's node kept from the forward pass
  TensorFacts result;
  std::optional<Statistics> reference;  // the result in FP64
  int64_t bad_elements = 0;
  Ints first_index;
  std::optional<double> first_reference;
  Ints rows;  // of the batch, if only some are bad
  std::optional<double> constant;
  std::optional<Site> related;  // the reader of an allocation, or where autocast began
  int64_t rank = 0;
};

// An op that passed a suspect's values on.
struct Hop {
  Site site;
  int64_t nan = 0;
  int64_t inf = 0;
  double drift = 0;
};

struct Arrival {
  Sink sink = Sink::result;
  std::string name;
  int64_t step = 0;
  Statistics target;
  std::optional<Statistics> reference;
  double drift = 0;
  double tolerance = 0;
};

// How far a tensor that is updated in place has moved, as a root mean square.
struct Movement {
  std::string name;
  int64_t steps = 0;
  double size = 0;
  double moved = 0;
  double wanted = 0;                // in FP64
  std::vector<std::string> others;  // further tensors that stand still
};

struct Culprit {
  Suspect suspect;
  std::vector<Hop> path;  // its beginning and its end, if it is long
  int64_t hops = 0;
  Arrival arrival;
  std::optional<Movement> movement;
  // The report on its step, if a check has named it. Then only the suspect's site and cause are
  // set.
  std::optional<RunReport> check;
};

// The suspects of one op at one line. The site is the first one's.
struct Finding {
  Site site;
  Event event = Event::overflow;
  Cause cause = Cause::overflow;
  Effect effect = Effect::harmless;
  int64_t times = 0;
  int64_t skipped_steps = 0;  // that a loss scaler skipped for it
  bool is_allowed = false;
  int64_t rank = 0;
};

struct Gap {
  GapKind kind = GapKind::kernel;
  std::string name;
  std::optional<Line> source;

  bool could_hide_a_fault() const {
    return kind != GapKind::kernel && kind != GapKind::unchecked_op;
  }
};

// The largest finite magnitude in a module's result. A point with no call is NaN.
struct ModuleRange {
  std::string module;
  DType dtype = DType::f32;
  int64_t first_step = 0;
  int64_t steps_per_point = 1;
  std::vector<double> peaks;
};

struct WatchReport {
  Verdict verdict = Verdict::agree;
  std::string program;
  Ints ranks{0};
  int64_t world_size = 1;
  std::vector<std::string> devices;
  DType precision = DType::f32;  // the narrowest that an op yielded
  int64_t from_step = 0;
  int64_t steps = 0;
  int64_t skipped_steps = 0;
  int64_t ops = 0;
  int64_t checked_ops = 0;   // that were held to their bounds
  bool is_deferred = false;  // results were read once a step
  Ending ending = Ending::finished;
  std::string error;  // the program's own
  std::optional<Culprit> culprit;
  std::vector<Finding> findings;
  std::vector<Gap> gaps;
  std::vector<ModuleRange> ranges;
  std::optional<BaselineReport> baseline;

  // What the exit code follows.
  Verdict outcome() const { return baseline ? baseline->outcome : verdict; }
};

}  // namespace opdiff::watch
