#pragma once

#include <memory>

#include "graph/graph.h"
#include "import/tensorflow/body.h"
#include "import/tensorflow/variables/state.h"
#include "io/model_files.h"

namespace opdiff::tf {

// What became of each op of a graph, or of one use of a function.
struct Part {
  Body body;
  std::vector<ValueIds> outputs;
  std::vector<bool> always_runs;  // it lies in no loop and no branch of this part
  std::vector<State> states;      // after it has run
};

// The graph, with no outputs yet. As a part, it is all outside the functions of If and While.
struct Reading : Part {
  Graph graph;
  std::vector<Part> functions;
  std::shared_ptr<const MetaGraphDef> model;
};

// With its variables and its outputs. Throws InputError.
Reading read_model(io::ModelFiles& files, const std::string& path, const std::string& checkpoint);

// Constants may point into `proto`, which `owner` keeps alive. Throws InputError.
Reading read_graph(const GraphDef& proto, const std::shared_ptr<const void>& owner);

}  // namespace opdiff::tf
