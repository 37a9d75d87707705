#pragma once

#include <memory>
#include <string>

#include "graph/model_writer.h"
#include "io/model_files.h"
#include "tools/trace/format.h"

namespace opdiff::cli {

struct Model {
  io::ModelFiles files;
  std::string path;        // of the graph, among the files
  std::string checkpoint;  // the prefix of its variables, if it has one
  Graph graph;
};

// Tells the format by the file's content. `checkpoint` may be empty. Throws InputError.
// `as_original`, a trace that was made with --reference gives that model.
Model load_model(const std::string& path, const std::string& checkpoint, bool as_original = false);

// From files in memory.
Model import_carried(trace::CarriedModel carried);

// The model must outlive it, and stay where it is.
std::unique_ptr<ModelWriter> open_writer(Model& model);

}  // namespace opdiff::cli
