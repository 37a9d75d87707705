#pragma once

// SARIF 2.1.0, from which a forge marks a culprit's line in a pull request.

#include "opdiff/run_report.h"
#include "opdiff/watch_report.h"

namespace opdiff::reports {

std::string sarif_report(const RunReport& result);
std::string sarif_report(const watch::WatchReport& report);

}  // namespace opdiff::reports
