#pragma once

#include "cli/options.h"
#include "policy/plan.h"

namespace opdiff::cli {

// Reads TensorFlow's list variables too. Throws InputError.
Policy policy_of(const PlanOptions& options);

// What a user should know of how the policy met this graph.
std::vector<fact::Note> policy_notes(const Policy& policy, const Graph& graph);

}  // namespace opdiff::cli
