#pragma once

#include <array>

#include "tools/diff/outline.h"

namespace opdiff {

// For each item of either outline, its partner in the other, or `no_item`.
using Matching = std::array<std::vector<size_t>, 2>;

// By structure. A name counts only for items that nothing else has paired.
Matching match(const Outline& first, const Outline& second);

}  // namespace opdiff
