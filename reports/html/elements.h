#pragma once

#include "reports/text/page.h"

namespace opdiff::reports {

// An element around `text`, which it escapes.
std::string tag(std::string_view name, std::string_view text, std::string_view attributes = "");

// The first row and the first column are headings.
std::string html_table(const std::vector<Page::Row>& rows, std::string_view caption);

}  // namespace opdiff::reports
