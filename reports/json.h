#pragma once

#include <string>

#include "inspect/graph_difference.h"
#include "inspect/inspection.h"
#include "trace/value_difference.h"
#include "verdict/checkup.h"
#include "verdict/result.h"

namespace opdiff::reports {

constexpr int schema_version = 1;

// Strict JSON, in the format that docs/json.md describes.
std::string json_report(const Result& result);
std::string json_report(const Checkup& checkup);
std::string json_report(const Inspection& inspection);
std::string json_report(const GraphDifference& difference);
std::string json_report(const ValueDifference& difference);

}  // namespace opdiff::reports
