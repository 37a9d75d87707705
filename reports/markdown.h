#pragma once

#include "opdiff/run_report.h"

namespace opdiff::reports {

// A short summary for a pull request, in GitHub's Markdown.
std::string markdown_report(const RunReport& result);

// For a bug report. `result` is that of the reproducer itself.
std::string reproducer_readme(const RunReport& result, const ReproducerReport& reproducer);

}  // namespace opdiff::reports
