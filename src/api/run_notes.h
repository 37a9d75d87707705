#pragma once

#include "api/inputs/prepared_sample.h"
#include "policy/plan.h"

namespace opdiff::api {

// Adds what only the loading knows: notes on the model, the inputs and the policy.
void add_run_notes(const Policy& policy, const PreparedSample& prepared, RunReport& report);

}  // namespace opdiff::api
