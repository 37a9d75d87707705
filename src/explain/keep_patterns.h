#pragma once

#include <set>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace opdiff {

// Values for --keep-fp32 that match these nodes. A long list is shortened by modules and by globs
// over layer numbers, and may then match more.
std::vector<std::string> keep_patterns(const Graph& graph, const std::set<NodeId>& nodes);

// "layer.12/Add" -> "layer.*/Add"
std::string any_number(std::string_view name);

}  // namespace opdiff
