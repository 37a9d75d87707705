#pragma once

#include "compare/first_pass.h"

namespace opdiff {

// The gradients are judged one by one. What an optimiser makes of them is judged more coarsely,
// since Adam turns a gradient that is only rounding noise into a whole step: the error in each
// variable is measured against all the step's updates together, and may be half of that.
// `reports` has an entry for each of `ids`.
void judge_updates(const RunContext& context, const ValueIds& ids, const Interpreter& expected,
                   std::vector<OutputReport>& reports);

}  // namespace opdiff
