#pragma once

#include "graph/graph.h"
#include "opdiff/graph_difference.h"

namespace opdiff {

GraphDifference compare_graphs(const Graph& first, const Graph& second);

}  // namespace opdiff
