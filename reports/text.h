#pragma once

#include <string>

#include "verdict/result.h"

namespace opdiff::reports {

// The first lines are enough to act on.
std::string text_report(const Result& result, bool colour);

}  // namespace opdiff::reports
