#pragma once

#include "compare/first_pass.h"

namespace opdiff {

// For a program with gradients among its outputs. It tries scales by further runs of the backward
// pass on both sides, and so assumes that those which work have no gaps.
// `is_ordinary` if the run agrees, or fails only by rounding that no one op dominates.
LossScale study_loss_scale(const RunContext& context, const FirstPass& first_pass,
                           const std::vector<OutputReport>& outputs, bool is_ordinary);

// None unless the run has failed for want of a scale in the window.
std::optional<Cure> cure_by_loss_scale(const LossScale& scale, Framework framework);

}  // namespace opdiff
