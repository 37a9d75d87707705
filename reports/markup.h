#pragma once

#include <string>
#include <string_view>

namespace opdiff::reports {

// Text, or the value of a quoted attribute, for HTML and XML.
std::string escaped(std::string_view text);

}  // namespace opdiff::reports
