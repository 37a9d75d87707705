#pragma once

// The checks on the target's kernels, as opposed to its precision.

#include <map>
#include <optional>
#include <vector>

#include "kernel_check/bound_check.h"
#include "observe/run_context.h"

namespace opdiff {

struct KernelRecord {
  std::optional<double> bound_ratio;  // the worst of its runs
  std::optional<fact::Omission> not_judged;
  std::optional<fact::Warning> warning;
  std::optional<fact::Variation> variation;  // how its results differed between repeats
  // How far each runtime's kernel would take its results from the target's.
  std::map<Kernels, double> kernel_drifts;
};

struct Violation {
  Cause cause = Cause::wrong_result;
  std::optional<fact::Evidence> evidence;  // none if the op is inside its bound
  std::vector<Closeup> closeups;
  size_t output = 0;
};

// Takes the interpreter's next step, an op, as often as the context asks, and checks it against its
// bound if there is one. A repeat that is outside replaces `op_result`. A recording has been
// checked already. Gives the violation, if any.
Violation watch_kernel(const RunContext& context, const Interpreter& interpreter,
                       OpResult& op_result, KernelRecord& record);

}  // namespace opdiff
