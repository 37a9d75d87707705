#pragma once

#include <string>

#include "opdiff/run_report.h"

namespace opdiff::reports {

// The first lines are enough to act on.
std::string text_report(const RunReport& result, bool colour);

}  // namespace opdiff::reports
