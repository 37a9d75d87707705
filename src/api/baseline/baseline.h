#pragma once

// What is new, worse, known or gone, against an earlier report.

#include "opdiff/run_report.h"
#include "opdiff/watch_report.h"

namespace opdiff::api {

BaselineReport changes_since(const RunReport& before, const RunReport& now,
                             const std::string& path);
BaselineReport changes_since(const watch::WatchReport& before, const watch::WatchReport& now,
                             const std::string& path);

// Puts what fails first, and sets the outcome.
BaselineReport concluded(BaselineReport baseline);

// Throws InputError, which names --baseline.
RunReport load_baseline(const std::string& path);

}  // namespace opdiff::api
