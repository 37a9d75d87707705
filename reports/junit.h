#pragma once

#include "opdiff/run_report.h"

namespace opdiff::reports {

// JUnit XML, with the test cases that docs/guides/ci.md lists.
std::string junit_report(const RunReport& result);

}  // namespace opdiff::reports
