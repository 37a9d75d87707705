#pragma once

// Outputs as scores along their last axis: how often the highest is another, and how far the
// distributions are apart.

#include "observe/run_context.h"

namespace opdiff {

// The outputs of floats that a pattern matches, or with no pattern those named like logits.
ValueIds logits_among(const Program& program, const std::vector<std::string>& patterns);

// Throws InputError if a pattern, or a limit, has no output to apply to.
void require_logits(const Program& program, const std::vector<std::string>& patterns,
                    const LogitLimits& limits);

// Gives their scores to those of the reports that are on `ids`. One whose shape differs has none.
void score_logits(const RunContext& context, const ValueIds& ids, const Interpreter& expected,
                  const Interpreter& candidate, std::vector<OutputReport>& outputs);

// As if all positions were those of one sample.
LogitsReport pooled(const LogitsReport& a, const LogitsReport& b);

// How much of its limits it has used, on the scale of a drift. Over 1 if it is not sound.
double share_of_limits(const LogitsReport& logits);

}  // namespace opdiff
