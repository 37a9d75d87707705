#pragma once

#include "verdict/survey.h"

namespace opdiff {

// Fills in which ops ran, with their statistics, and which were not judged and why.
void report_coverage(const Experiment& experiment, const Survey& survey, Result& result);

}  // namespace opdiff
