#pragma once

// The checks on the target's kernels, as opposed to its precision.

#include <optional>
#include <vector>

#include "verdict/experiment.h"

namespace opdiff {

struct KernelRecord {
  std::optional<double> bound_ratio;  // the worst of its runs
  bool bound_too_wide = false;
  std::string suspicion;
  std::string variation;  // how its results differed between repeats
};

// Takes the machine's next step, an op, as often as the experiment asks, and checks it against its
// bound if there is one. A repeat that is outside replaces `step`. Gives the violation, if any.
std::string watch_kernel(const Experiment& experiment, const Machine& machine, Step& step,
                         KernelRecord& record);

}  // namespace opdiff
