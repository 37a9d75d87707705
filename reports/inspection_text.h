#pragma once

#include <string>

#include "inspect/inspection.h"

namespace opdiff::reports {

std::string text_report(const Inspection& inspection, bool colour);

}  // namespace opdiff::reports
