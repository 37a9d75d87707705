#pragma once

// Judges results of the target on the inputs that it really got, with no tolerance to tune.

#include <functional>
#include <string>

#include "kernel_check/bound_errors.h"
#include "observe/run_context.h"

namespace opdiff {

// One op, or a span of them, whose results are in question.
struct KernelCall {
  const Node* last;
  OpNumerics stated;
  bool multiplies;
  bool sums;
  Tensors got;       // one for each output of the last op; absent if it is not known
  Tensors expected;  // by the bounding backend
  int64_t terms;     // of its longest sum; 0 for a span
  // Computes them again. In a span, only the ops that multiply or sum take the operands' format and
  // the accumulator that `lowered` gives.
  std::function<Tensors(Backend&, const std::function<OpNumerics(OpNumerics)>& lowered)> again;
  Format narrowest = Format::fp32;  // of its ops
};

struct BoundCheck {
  double ratio = 0;
  double width = 0;       // of the bound, as a drift
  bool too_wide = false;  // the bound would let most of its results be anything
  Cause cause = Cause::wrong_result;
  bool unrelated = false;                   // most results are far off, and no pattern says why
  std::optional<fact::Evidence> violation;  // where and how it is outside
  std::optional<fact::Warning> warning;     // inside, but unlike a sound kernel's result
  std::vector<Closeup> closeups;            // of the violation
  size_t output = 0;                        // that has the violation or the warning
};

BoundCheck check_bound(const RunContext& context, const KernelCall& call);

// For the interpreter's next step, which is an op that the target has evaluated.
BoundCheck check_bound(const RunContext& context, const Interpreter& interpreter,
                       const OpResult& op_result);

// Sets the format that the kernels of this op compute in.
void prepare_bounds(const RunContext& context, NodeId id);

}  // namespace opdiff
