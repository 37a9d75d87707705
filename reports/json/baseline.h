#pragma once

// The key `baseline`, which the reports of runs and of watches share.

#include "opdiff/baseline_report.h"
#include "reports/json/field.h"

namespace opdiff::reports {

nlohmann::ordered_json baseline_json(const BaselineReport& baseline);
BaselineReport read_baseline(const Field& x);

}  // namespace opdiff::reports
