#pragma once

#include <span>
#include <string>
#include <string_view>

namespace opdiff {

// ` Did you mean "a" or "b"?` for up to three of the names, the nearest first. Empty if none is
// near.
std::string did_you_mean(std::string_view typed, std::span<const std::string> names);

}  // namespace opdiff
