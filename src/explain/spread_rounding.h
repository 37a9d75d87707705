#pragma once

// In a backward pass, any rounding flips a few ReLUs and max-pools, and each flip moves a gradient.
// So sound mixed-precision training passes the gradients' tolerance, with no one op at fault.

#include "compare/first_pass.h"

namespace opdiff {

// Whether some outputs fail, but only gradients, and by no more than such rounding may explain.
// Never so under a tolerance that the user has set.
bool may_be_spread_rounding(const RunContext& context, const std::vector<OutputReport>& outputs);

// Whether it does explain them, given what the search has found.
bool is_spread_rounding(const RunContext& context, const FirstPass& first_pass,
                        const CulpritSite& site, const std::vector<OutputReport>& outputs);

// Runs both sides anew. Gives the outputs, unless they fail for another reason than such rounding.
std::optional<std::vector<OutputReport>> outputs_of_ordinary_run(const RunContext& context);

// Raises the gradients' tolerance to the limit for such rounding, and notes that.
void allow_spread_rounding(RunReport& result);

}  // namespace opdiff
