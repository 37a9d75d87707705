#pragma once

#include <memory>

#include "graph/graph.h"
#include "tf/body.h"

namespace opdiff::tf {

// The graph, with no outputs yet, and what became of each op outside the functions of If and While.
struct Reading {
  Graph graph;
  Body body;
  std::vector<ValueIds> outputs;
  std::vector<bool> always_runs;  // it lies in no loop and no branch
};

// Constants may point into `proto`, which `owner` keeps alive. Throws InputError.
Reading read_graph(const GraphDef& proto, const std::shared_ptr<const void>& owner);

}  // namespace opdiff::tf
