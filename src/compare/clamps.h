#pragma once

#include "compare/first_pass.h"

namespace opdiff {

// The clamps to FP16's range that the reference has lifted, where that changed a value.
std::optional<fact::Clamps> find_clamps(const RunContext& context, const FirstPass& first_pass);

}  // namespace opdiff
