#pragma once

// All that a run found. Reports read this and nothing else.

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include <utility>
#include "opdiff/baseline_report.h"
#include "opdiff/closeup.h"
#include "opdiff/device_info.h"
#include "opdiff/facts/advice.h"
#include "opdiff/facts/notes.h"
#include "opdiff/facts/warnings.h"
#include "opdiff/number.h"
#include "opdiff/quantisation_report.h"
#include "opdiff/source.h"
#include "opdiff/statistics.h"
#include "opdiff/terms.h"

namespace opdiff {

// Inside a loop the statistics cover all iterations, and the drift is the worst one's.
// A side that never computed the tensor has no statistics.
struct TensorReport {
  std::string name;
  Shape shape;
  std::optional<Statistics> reference;
  std::optional<Statistics> target;
  double drift = infinite_drift;
  bool is_hole = false;    // a recording lacks it
  bool is_paired = false;  // its reference is the original model's
};

struct OpReport {
  OpName op;
  std::optional<Format> precision;
  std::vector<TensorReport> outputs;
  std::optional<double>
      bound_ratio;  // its worst error over its rounding-error bound, if it has one
  std::optional<fact::Variation> variation;  // how its results differed between repeats
  std::optional<fact::Warning> warning;      // inside its bound, but unlike a sound kernel
  std::vector<std::string> inputs;           // the results of ops, and the model's inputs
  std::optional<double> headroom;            // none if no overflow here would do harm
};

// The value that is nearest to an overflow that would do harm.
struct Headroom {
  double factor;  // by which it could grow; under 1 if it has overflowed
  OpName op;
  std::string tensor;
  double magnitude;
  Format format;
  size_t sample = 0;
};

struct Finding {
  OpName op;
  Cause cause;
  Effect effect = Effect::harmless;
  Ints iterations;
  fact::Evidence evidence;
  size_t sample = 0;
  std::vector<Closeup> closeups;
};

struct Culprit {
  OpName op;
  Cause cause;
  Ints iterations;
  fact::Evidence evidence;
  std::optional<fact::Signature> signature;  // the shapes that it takes and gives
  size_t place = 0;                          // in RunReport::ops, from 1; 0 for an input
  std::optional<TensorReport> tensor;
  std::optional<OpName> amplifier;
  std::optional<double>
      input_drift;                // of an op outside its bound, if its inputs are known to be sound
  std::vector<std::string> span;  // in a recording with holes: the ops that it cannot tell apart
  bool dominates = true;
  // The outputs' drift when the target runs up to this op, and when it runs this op too.
  double drift_before = 0;
  double drift_after = 0;
  std::vector<std::string> path;  // the tensors from it to an output
  std::vector<Closeup> closeups;
  SourceLines listing;  // around its line of source
};

// What differs from a run's own options.
struct OptionChange {
  std::optional<Format> precision;
  std::optional<Format> accumulator;
  std::optional<double> loss_scale;
  std::vector<std::string> keep_fp32;                             // besides those that were kept
  std::vector<std::pair<std::string, std::string>> output_masks;  // an output, and its mask
  std::string recipe;                                             // in place of `precision`
  std::vector<std::string>
      recipe_settings;  // besides those that were given, unless the recipe is new

  bool operator==(const OptionChange&) const = default;
};

struct Cure {
  fact::Advice advice;
  // With this change a further run of the target agreed, and had this drift.
  std::optional<OptionChange> change;
  double drift = 0;
  std::vector<std::string> command;  // the arguments that repeat this run with that change
};

// One of the tensors that a Concat or a stack has put into an output.
struct OutputPart {
  std::string tensor;
  int64_t size;
};

// What the verdict asks of logits, besides their drift.
struct LogitLimits {
  std::optional<double> min_top1;
  std::optional<double> max_kl;

  bool any() const { return min_top1 || max_kl; }
};

// The position at which the two sides' distributions differ most.
struct WorstPosition {
  Ints index;  // on all axes but the last
  double kl = 0;
  int64_t reference_choice = 0;
  int64_t target_choice = 0;  // -1 if the target has NaN there
  size_t sample = 0;
};

// An output as scores along its last axis.
struct LogitsReport {
  int64_t positions = 0;
  int64_t changed = 0;  // those whose highest score is another on the target
  double kl = 0;        // the mean of KL(reference, target), in nats
  WorstPosition worst;
  LogitLimits limits;

  double top1() const {
    return positions > 0 ? static_cast<double>(positions - changed) / static_cast<double>(positions)
                         : 1;
  }
  bool keeps_top1() const { return top1() >= limits.min_top1.value_or(0); }
  bool keeps_kl() const { return !limits.max_kl || kl <= *limits.max_kl; }
  bool is_sound() const { return keeps_top1() && keeps_kl(); }
};

struct OutputReport {
  TensorReport tensor;
  double tolerance;
  bool stand_in = false;                    // the last tensor before ops that could not run
  std::vector<fact::Exemption> exemptions;  // what its drift leaves out
  bool is_gradient = false;
  std::optional<OutputPart> part;  // whose drift it has
  std::optional<LogitsReport> logits;

  // NaN in a stand-in may yet be dropped by an op that could not run.
  bool is_invalid() const { return !stand_in && tensor.reference && tensor.reference->nan > 0; }
  bool is_sound() const {
    return tensor.drift <= tolerance && !is_invalid() && (!logits || logits->is_sound());
  }
};

struct NotJudged {
  std::vector<std::string> ops;
  fact::Omission reason;
};

struct Unsupported {
  std::string type;
  std::vector<std::string> ops;
  std::vector<std::string> reasons;
};

inline void add_unsupported(std::vector<Unsupported>& kinds, const OpName& op,
                            const std::string& reason) {
  auto kind = std::ranges::find(kinds, op.type, &Unsupported::type);
  if (kind == kinds.end()) kind = kinds.insert(kind, {op.type});
  kind->ops.push_back(op.name);
  if (std::ranges::count(kind->reasons, reason) == 0) kind->reasons.push_back(reason);
}

// Powers of two, between which a run agrees.
struct ScaleWindow {
  double min;
  double max;
  double advised;
  double drift;  // at the advised one
};

struct VanishingGradient {
  std::string name;
  double share;  // of the elements that are not zero on the reference
};

struct LossScale {
  double applied = 1;  // by the flag
  double own = 1;      // by the graph itself
  bool searched = false;
  std::optional<ScaleWindow> window;
  std::vector<VanishingGradient> vanishing;
};

struct TargetReport {
  TargetKind kind = TargetKind::emulated;
  std::optional<DeviceInfo> device;
  std::string recording;            // its path
  bool is_live = false;             // the graph is the tape of a running PyTorch program
  std::string gpu_model;            // whose tensor cores the emulation follows
  std::string why_no_gpu;           // if one was looked for
  std::optional<Format> precision;  // none: the types that the file declares
  PolicyKind policy = PolicyKind::all;
  Format narrowest = Format::fp32;
  Format accumulator = Format::fp32;
  int64_t repeats = 1;
  std::string recipe;  // if --precision names one; `precision` is then none
  std::vector<std::string> recipe_settings;
  int64_t calibration_samples = 0;  // that have fixed its scales
  bool is_quantised = false;        // by a recipe, or in the file
  std::optional<Kernels> kernels;
};

struct SampleReport {
  std::string name;
  Verdict verdict;
  double drift;  // of its worst output
  std::optional<OpName> culprit;
  std::optional<double> headroom;
  // Of its worst logits.
  std::optional<double> top1;
  std::optional<double> kl;
};

// With --reference.
struct Conversion {
  std::string original;
  int64_t paired = 0;                           // of the ops' results
  std::vector<fact::ConstantChange> constants;  // those that changed by more than rounding
};

struct KeptOp {
  OpName op;
  fact::KeepReason reason;
};

// What `opdiff fix` did. The rest of the result is on the file that it wrote, if it got that far.
struct FixReport {
  std::vector<std::string> files;  // none if it found no cure
  Format format = Format::fp16;
  double headroom = 1;
  double drift_before = 0;
  double drift_after = 0;
  int64_t float_ops = 0;
  int64_t low_ops = 0;
  double low_share = 0;  // of the arithmetic
  int64_t trials = 0;
  bool exhaustive = true;  // false if it ran out of trials before it had tried every op
  std::vector<KeptOp> kept;
  fact::KeepLists lists;
  std::vector<fact::BetterCure> better;
  bool was_needed = true;  // false if the policy's own conversion agreed on every sample
  // Of a quantised model, the ops above are those that can be quantised, and `format` is that of
  // their weights. This is the recipe's name, or "as given" for the quantisers of a file.
  std::string recipe;
};

// What `opdiff reduce` wrote.
struct ReproducerReport {
  std::string folder;
  std::vector<std::string> command;  // the arguments that fail again inside it
  int64_t ops = 0;
  bool anonymous = false;
  // How many real values it holds.
  int64_t input_values = 0;
  int64_t constant_values = 0;
  int64_t recorded_values = 0;
};

struct RunReport {
  Verdict verdict = Verdict::incomplete;
  std::string model;
  std::vector<std::string> arguments;  // of the command, less those that only ask for reports
  TargetReport target;
  std::optional<fact::Obstacle> obstacle;  // why the run is incomplete
  std::optional<Culprit> culprit;
  std::optional<Cure> cure;
  std::optional<LossScale> loss_scale;
  std::vector<Finding> findings;
  std::vector<OutputReport> outputs;
  std::vector<OpReport> ops;
  std::vector<NotJudged> not_judged;
  std::vector<Unsupported> unsupported;
  std::vector<fact::Note> notes;
  std::vector<SampleReport> samples;
  size_t sample = 0;  // the one whose culprit and outputs these are
  std::optional<Conversion> conversion;
  std::optional<FixReport> fix;
  std::optional<ReproducerReport> reproducer;
  std::optional<QuantisationReport> quantisation;
  std::optional<Headroom> headroom;
  std::optional<BaselineReport> baseline;

  // What the exit code follows.
  Verdict outcome() const { return baseline ? baseline->outcome : verdict; }
};

}  // namespace opdiff
