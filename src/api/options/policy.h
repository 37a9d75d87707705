#pragma once

#include "opdiff/options.h"
#include "policy/plan.h"

namespace opdiff::api {

// Reads TensorFlow's list variables too. Throws InputError.
Policy policy_of(const RunOptions& options);

// What a user should know of how the policy met this graph.
std::vector<fact::Note> policy_notes(const Policy& policy, const Graph& graph);

}  // namespace opdiff::api
