#pragma once

// The files of reports/html, which the build embeds.

#include <string_view>

namespace opdiff::reports {

extern const std::string_view page_html;
extern const std::string_view page_css;
extern const std::string_view page_script;

}  // namespace opdiff::reports
