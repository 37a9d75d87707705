#pragma once

#include <set>

#include "cli/load.h"
#include "opdiff/run_report.h"
#include "policy/plan.h"

namespace opdiff::cli {

// Each of the flags takes one value.
std::vector<std::string> without_flags(const std::vector<std::string>& arguments,
                                       const std::set<std::string>& flags);

// Those of `opdiff run`, without any that only ask for a report or a stop.
std::vector<std::string> essential_arguments(const RunOptions& options);

// Adds what only the command line knows: notes on the model and the inputs, and the cure's command.
void add_context(const RunOptions& options, const Policy& policy, const PreparedSample& loaded,
                 RunReport& result);

}  // namespace opdiff::cli
