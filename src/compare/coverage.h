#pragma once

#include "compare/first_pass.h"

namespace opdiff {

// Fills in which ops ran, with their statistics, and which were not judged and why.
void report_coverage(const RunContext& context, const FirstPass& first_pass, RunReport& result);

}  // namespace opdiff
