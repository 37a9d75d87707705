#pragma once

#include "verdict/result.h"

namespace opdiff::reports {

// One page that needs no other file. Its first screen needs no script either.
std::string html_report(const Result& result);

}  // namespace opdiff::reports
