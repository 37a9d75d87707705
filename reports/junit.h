#pragma once

#include "verdict/result.h"

namespace opdiff::reports {

// JUnit XML, with the test cases that docs/ci.md lists.
std::string junit_report(const Result& result);

}  // namespace opdiff::reports
