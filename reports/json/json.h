#pragma once

#include <string>

#include "opdiff/doctor_report.h"
#include "opdiff/graph_difference.h"
#include "opdiff/inspection.h"
#include "opdiff/run_report.h"
#include "opdiff/value_difference.h"

namespace opdiff::reports {

constexpr int schema_version = 1;

// Strict JSON, in the format that docs/reference/json.md describes.
std::string json_report(const RunReport& result);
std::string json_report(const DoctorReport& report);
std::string json_report(const Inspection& inspection);
std::string json_report(const GraphDifference& difference);
std::string json_report(const ValueDifference& difference);

}  // namespace opdiff::reports
