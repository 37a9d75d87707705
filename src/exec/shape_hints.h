#pragma once

#include <string>

#include "graph/graph.h"

namespace opdiff {

// What would make a tensor of this shape fit the declared one, as a sentence that starts
// with its own full stop. Empty if nothing simple does.
std::string shape_hint(const Dimensions& declared, const Shape& shape);

}  // namespace opdiff
