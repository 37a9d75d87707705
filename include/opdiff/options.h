#pragma once

// What a call can be asked. docs/reference/commands.md explains each option under its flag's name.
// One that is not set takes what a capture has stored, or else its default.

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "opdiff/listener.h"
#include "opdiff/model.h"
#include "opdiff/tensor_ref.h"
#include "opdiff/terms.h"

namespace opdiff {

// Those after bf16 are recipes, which quantise the products that have a constant weight.
enum class Precision : uint8_t {
  graph,
  fp32,
  tf32,
  fp16,
  bf16,
  fp8,
  fp8_row,
  fp8_block,
  mxfp8,
  int8,
  mxfp4,
  nvfp4,
  int4
};
// How the quantised ops are ranked: from trials of groups, by trying each alone, or not at all.
enum class RankingChoice : uint8_t { quick, each, none };
enum class TargetChoice : uint8_t { automatic, cuda, emulated };

constexpr std::string_view name_of(Precision precision) {
  constexpr std::array names{"graph",     "fp32",  "tf32", "fp16",  "bf16",  "fp8", "fp8-row",
                             "fp8-block", "mxfp8", "int8", "mxfp4", "nvfp4", "int4"};
  return names.at(static_cast<size_t>(precision));
}

constexpr std::string_view name_of(RankingChoice choice) {
  return std::array{"quick", "each", "none"}.at(static_cast<size_t>(choice));
}

constexpr std::string_view name_of(TargetChoice choice) {
  return std::array{"auto", "cuda", "emulated"}.at(static_cast<size_t>(choice));
}

// The defaults are the machine's.
struct Resources {
  std::optional<int> device;
  std::optional<int> threads;
  std::optional<int64_t> memory;  // in bytes
};

// A file or a folder, which may hold several samples.
struct TensorPath {
  std::string path;
  std::string name;  // of the tensor that it gives, if the file does not tell
};

// One sample's. They are read where they lie.
struct TensorsInMemory {
  std::string label;
  std::vector<NamedTensor> tensors;
  bool may_cut = false;  // each is fed, even an inner tensor of the graph
};

// Sources that give the same tensors are samples in turn, and the others go together.
using TensorSource = std::variant<TensorPath, TensorsInMemory>;

struct ValueRange {
  double low;
  double high;
};

// A flag and its value as they were typed. The model has no flag.
struct Argument {
  std::string flag;
  std::string value;
};

struct RunOptions {  // NOLINT(*-optin.performance.Padding): a run has one, in the order of the
                     // flags
  std::vector<TensorSource> inputs;
  std::vector<std::string> outputs;
  std::optional<Model> original;                                  // which the reference then runs
  std::vector<std::pair<std::string, std::string>> output_masks;  // an output, and its mask

  // For inputs that are given no data.
  std::map<std::string, Shape> shapes;
  std::map<std::string, int64_t> dimensions;
  std::map<std::string, ValueRange> ranges;
  std::optional<int64_t> seed;

  std::optional<double> loss_scale;
  std::vector<std::string> gradient_seeds;

  std::optional<Precision> precision;
  std::optional<PolicyKind> policy;
  std::vector<std::string> keep_fp32;
  std::optional<Format> accumulator;
  // Each NAME=VALUE, for any of TensorFlow's list variables that the environment lacks.
  std::vector<std::string> amp_variables;
  std::vector<std::string> recipe;  // settings that vary it, such as "group=32"
  std::vector<TensorSource> calibration;
  std::optional<RankingChoice> ranking;

  std::optional<TargetChoice> target;
  std::vector<TensorSource> recorded;
  std::string gpu_model;
  std::optional<Kernels> kernels;
  std::optional<CublasMode> cublas;
  std::optional<int64_t> repeats;
  std::optional<int64_t> most_iterations;
  std::optional<double> tolerance;
  std::vector<std::string> logits;  // patterns of outputs; by default, those named like logits
  std::optional<double> min_top1;
  std::optional<double> max_kl;

  std::string baseline;      // a JSON report or a trace
  bool shows_source = true;  // the text of the culprit's lines

  // Files that the call writes.
  std::string save_outputs;
  std::string trace;
  std::vector<std::string> trace_tensors;
  // Files that the caller will write. The call refuses one that it reads, or that cannot be
  // written.
  std::vector<std::string> destinations;

  Listener* listener = nullptr;
  // The snapshots that it gets.
  bool break_at_culprit = false;
  std::vector<std::string> break_at;

  // Of `opdiff run`, if these options were typed. A report's commands are made from them.
  std::vector<Argument> arguments;
};

struct FixOptions {
  RunOptions run;
  std::string output;  // the model's file
  double headroom = 4;
};

struct ReduceOptions {
  RunOptions run;
  std::string output;  // a new or empty folder
  bool anonymize = false;
};

struct DiffOptions {
  // These two are for values, not for graphs.
  std::optional<double> tolerance;
  std::optional<Model> model;             // gives the order of recorded tensors
  std::vector<std::string> destinations;  // as in RunOptions
};

}  // namespace opdiff
