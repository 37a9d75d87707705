#pragma once

// One function for each parser. It may refuse its bytes, and throws only if opdiff is at fault.

#include <map>
#include <string>
#include <string_view>

namespace opdiff::test {

using FuzzTarget = void (*)(std::string_view bytes);

const std::map<std::string, FuzzTarget>& fuzz_targets();

}  // namespace opdiff::test
