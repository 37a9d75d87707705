#pragma once

#include "verdict/result.h"

namespace opdiff::reports {

// A short summary for a pull request, in GitHub's Markdown.
std::string markdown_report(const Result& result);

// For a bug report. `result` is that of the reproducer itself.
std::string reproducer_readme(const Result& result, const Reduction& reduction);

}  // namespace opdiff::reports
