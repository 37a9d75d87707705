#pragma once

// The checks on the target's kernels, as opposed to its precision.

#include <optional>
#include <vector>

#include "verdict/bound.h"
#include "verdict/experiment.h"

namespace opdiff {

struct KernelRecord {
  std::optional<double> bound_ratio;  // the worst of its runs
  std::string not_judged;             // why
  std::string warning;
  std::string variation;  // how its results differed between repeats
};

struct Violation {
  Cause cause = Cause::wrong_result;
  std::string summary;  // empty if there is none
  std::vector<Closeup> closeups;
};

// Takes the machine's next step, an op, as often as the experiment asks, and checks it against its
// bound if there is one. A repeat that is outside replaces `step`. A recording has been audited
// already. Gives the violation, if any.
Violation watch_kernel(const Experiment& experiment, const Machine& machine, Step& step,
                       KernelRecord& record);

}  // namespace opdiff
