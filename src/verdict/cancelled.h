#pragma once

#include <vector>

#include "verdict/experiment.h"
#include "verdict/statistics.h"

namespace opdiff {

// Marks the results of a step of the reference that are zero but for rounding. Their relative
// drift compares noise with noise. `latest` has the statistics of every computed value.
void mark_cancelled(const Experiment& experiment, NodeId id, const Step& step,
                    const std::vector<Comparison>& latest, std::vector<bool>& cancelled);

}  // namespace opdiff
