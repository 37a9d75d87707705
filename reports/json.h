#pragma once

#include <string>

#include "verdict/checkup.h"
#include "verdict/result.h"

namespace opdiff::reports {

// Strict JSON, in the format that docs/json.md describes.
std::string json_report(const Result& result);
std::string json_report(const Checkup& checkup);

}  // namespace opdiff::reports
