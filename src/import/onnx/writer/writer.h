#pragma once

#include <memory>

#include "graph/model_writer.h"
#include "io/model_files.h"

namespace opdiff::onnx {

// `files` must outlive it.
std::unique_ptr<ModelWriter> open_writer(io::ModelFiles& files, const std::string& path);

}  // namespace opdiff::onnx
