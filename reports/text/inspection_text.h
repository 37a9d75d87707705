#pragma once

#include <string>

#include "opdiff/inspection.h"

namespace opdiff::reports {

std::string text_report(const Inspection& inspection, bool colour);

}  // namespace opdiff::reports
