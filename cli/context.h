#pragma once

#include "cli/load.h"
#include "exec/plan.h"
#include "verdict/result.h"

namespace opdiff::cli {

// Adds what only the command line knows: notes on the model and the inputs, and the cure's command.
void add_context(const RunOptions& options, const Policy& policy, const Loaded& loaded,
                 Result& result);

}  // namespace opdiff::cli
