#pragma once

#include "opdiff/run_report.h"

namespace opdiff::reports {

// One page that needs no other file. Its first screen needs no script either.
std::string html_report(const RunReport& result);

}  // namespace opdiff::reports
