#pragma once

#include "cli/load.h"
#include "exec/plan.h"
#include "verdict/result.h"

namespace opdiff::cli {

// Without those that only ask for a report or a stop.
std::vector<std::string> essential_arguments(const RunOptions& options);

// Adds what only the command line knows: notes on the model and the inputs, and the cure's command.
void add_context(const RunOptions& options, const Policy& policy, const Loaded& loaded,
                 Result& result);

}  // namespace opdiff::cli
