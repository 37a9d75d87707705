#pragma once

// Between options and what a capture stores of them.

#include "opdiff/options.h"
#include "policy/plan.h"
#include "tools/trace/format.h"

namespace opdiff::api {

// It holds no path of the machine that made it.
trace::Capture capture_of(const Model& model, const RunOptions& options, const Policy& policy);

// Throws InputError if it stores a flag that does not bear on the verdict. No other is ever taken
// from a file.
void check_stored_arguments(const trace::Capture& capture, const std::string& path);

// If the model is a capture, what it stores stands in for the options that are not set.
RunOptions with_stored_options(const Model& model, RunOptions options, const Resources& resources);

}  // namespace opdiff::api
