#pragma once

#include <filesystem>

#include "graph/graph.h"

namespace opdiff::onnx {

// Throws InputError if the file is no sound ONNX model. A node that opdiff cannot run is kept, and
// marked as unsupported.
Graph import_model(const std::filesystem::path& path);

}  // namespace opdiff::onnx
