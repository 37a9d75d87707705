#pragma once

#include <string>

#include "graph/graph.h"
#include "io/model_files.h"

namespace opdiff::onnx {

// Throws InputError if the file is no sound ONNX model. A node that is malformed, or that opdiff
// cannot run, is kept and marked.
Graph import_model(io::ModelFiles& files, const std::string& path);

}  // namespace opdiff::onnx
