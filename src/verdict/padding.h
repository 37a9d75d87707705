#pragma once

#include "verdict/survey.h"

namespace opdiff {

// The --output-mask flags with which a run that diverged agrees, if an input that is called a mask
// makes it so.
std::optional<Cure> cure_by_masking(const Experiment& experiment, const Survey& survey,
                                    const std::vector<OutputReport>& outputs);

}  // namespace opdiff
