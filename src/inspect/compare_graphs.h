#pragma once

#include "graph/graph.h"
#include "inspect/graph_difference.h"

namespace opdiff {

GraphDifference compare_graphs(const Graph& first, const Graph& second);

}  // namespace opdiff
