#pragma once

#include <filesystem>
#include <string>

#include "io/model_files.h"

namespace opdiff::onnx {

// The file that a model names for its weights. A model must not be able to name any file of the
// machine, since a capture or a fixed model would carry it off. Throws InputError.
io::Bytes open_external_data(io::ModelFiles& files, const std::filesystem::path& model,
                             const std::string& location);

}  // namespace opdiff::onnx
