#pragma once

#include <vector>

#include "observe/run_context.h"
#include "tensor/statistics.h"

namespace opdiff {

// Measuring the terms costs a pass, and FP64's noise only reaches this size from terms of 1e13.
constexpr double largest_noise = 1e-3;

// Marks the results of a step of the reference that are zero but for rounding. Their relative
// drift compares noise with noise. `latest` has the statistics of every computed value.
void mark_rounding_noise(const RunContext& context, NodeId id, const OpResult& op_result,
                         const std::vector<Comparison>& latest, std::vector<bool>& noisy);

}  // namespace opdiff
