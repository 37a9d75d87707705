#pragma once

#include <string>

#include "opdiff/value_difference.h"

namespace opdiff::reports {

std::string text_report(const ValueDifference& difference, bool colour);

}  // namespace opdiff::reports
