#pragma once

#include "api/fixed_files.h"
#include "api/run.h"

namespace opdiff::api {

// Whether `fix` is asked for a quantised model: by a recipe, or for a file that is quantised.
bool asks_for_quantising(const Model& model, const RunOptions& options);

// Finds a few ops to leave out, and writes the float model with quantisers on the others.
RunReport fix_quantised(Call& call, const Model& model, const RunOptions& options,
                        const std::string& output, FixedFiles& files);

}  // namespace opdiff::api
