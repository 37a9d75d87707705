#pragma once

#include "opdiff/run_report.h"

namespace opdiff::reports {

// What the page's script draws, as JSON that is safe inside a script element. html/data.js reads
// it. It is far smaller than the JSON report, and is no public format.
std::string html_data(const RunReport& result);

}  // namespace opdiff::reports
