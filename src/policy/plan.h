#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/program.h"
#include "number/scaling.h"
#include "policy/op_lists.h"

namespace opdiff {

struct QuantisedOp;

// How one op computes. The default is the reference's.
struct OpNumerics {
  std::optional<Format> label;                   // what a report says; none if it has no floats
  std::optional<Format> storage = Format::fp64;  // none: the types that the file declares
  Arithmetic arithmetic;
  uint32_t wide_inputs = 0;  // a bit for each input that is read in FP32 nonetheless
  bool overflows = true;
  bool underflows = true;
  // Values that are not constant overflow this many times sooner, as they might on other inputs.
  double headroom = 1;
  bool lifts_guards = false;  // a clamp to FP16's range lets finite values pass
  // Finite constants are cut to this size before they are rounded, as converters do.
  std::optional<double> largest_constant;
  std::shared_ptr<const QuantisedOp> quantised;
};

// One entry for each node of the graph.
using Plan = std::vector<OpNumerics>;

constexpr bool is_tensorflows(PolicyKind kind) {
  return kind == PolicyKind::tf_amp || kind == PolicyKind::tf_amp_2_22;
}

struct Policy {
  std::optional<Format> precision;  // none: the types that the file declares
  Format accumulator = Format::fp32;
  std::vector<std::string> keep_fp32;  // globs over names and module paths, or "type:OP"
  PolicyKind kind = PolicyKind::all;
  AmpLists lists;
  // It goes with the types that the file declares.
  std::optional<Recipe> recipe;
  // By an op's name, the range of the activations that meet each of its weights, in their order.
  std::map<std::string, std::vector<Interval>> fixed_ranges;
  bool follows_tensor_cores = false;
  bool has_real_tensor_cores = false;
  std::optional<Kernels> kernels;
};

// Throws InputError if a pattern matches no op. `reasons` gets, for each node, why it has its
// precision.
Plan make_plan(const Program& program, const Policy& policy,
               std::vector<fact::PrecisionReason>* reasons = nullptr);

// The nodes that some pattern matches, with those inside them. A pattern is a glob over names and
// module paths, or "type:OP". Throws InputError, which blames `flag`, if one matches nothing.
std::vector<bool> matched_by(const Graph& graph, const std::vector<std::string>& patterns,
                             std::string_view flag);

// The op's own format, or the element that a recipe gives its weights.
std::optional<Format> reported_format(const OpNumerics& numerics);

// The coarsest format of any op that runs, or FP32 if they are all finer.
Format narrowest_format(const Program& program, const Plan& plan);

}  // namespace opdiff
