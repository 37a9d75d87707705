#pragma once

#include "compare/first_pass.h"

namespace opdiff {

// The output masks with which a run that diverged agrees, if an input that is called a mask
// makes it so.
std::optional<Cure> cure_by_masking(const RunContext& context, const FirstPass& first_pass,
                                    const std::vector<OutputReport>& outputs);

}  // namespace opdiff
