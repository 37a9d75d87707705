#pragma once

#include <string>

#include "opdiff/watch_report.h"

namespace opdiff::watch {

// An SVG element. For FP16 it shows the format's limit.
std::string range_plot(const ModuleRange& range);

}  // namespace opdiff::watch
