#pragma once

// Between the command line and what a capture stores of it.

#include "cli/model.h"
#include "cli/options.h"
#include "policy/plan.h"
#include "tools/trace/format.h"

namespace opdiff::cli {

// It holds no path of the machine that made it.
trace::Capture capture_of(const Model& model, const Model* original, RunOptions options,
                          const Policy& policy);

// If the model is a capture, what it stores stands in for the flags that were not given.
RunOptions with_stored_flags(RunOptions options);

}  // namespace opdiff::cli
