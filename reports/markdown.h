#pragma once

#include "verdict/result.h"

namespace opdiff::reports {

// A short summary for a pull request, in GitHub's Markdown.
std::string markdown_report(const Result& result);

}  // namespace opdiff::reports
