#pragma once

#include <string>

#include "graph/graph.h"
#include "io/model_files.h"

namespace opdiff::cli {

struct Model {
  io::ModelFiles files;
  std::string path;        // of the graph, among the files
  std::string checkpoint;  // the prefix of its variables, if it has one
  Graph graph;
};

// Tells the format by the file's content. `checkpoint` may be empty. Throws InputError.
Model load_model(const std::string& path, const std::string& checkpoint);

}  // namespace opdiff::cli
