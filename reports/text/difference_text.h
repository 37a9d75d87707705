#pragma once

#include <string>

#include "opdiff/graph_difference.h"

namespace opdiff::reports {

std::string text_report(const GraphDifference& difference, bool colour);

}  // namespace opdiff::reports
