#pragma once

#include <string>

#include "verdict/checkup.h"

namespace opdiff::reports {

std::string text_report(const Checkup& checkup, bool colour);

}  // namespace opdiff::reports
