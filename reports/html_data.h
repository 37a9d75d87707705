#pragma once

#include "verdict/result.h"

namespace opdiff::reports {

// What the page's script draws, as JSON that is safe inside a script element. html/data.js reads
// it. It is far smaller than the JSON report, and is no public format.
std::string html_data(const Result& result);

}  // namespace opdiff::reports
