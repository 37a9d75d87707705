#pragma once

#include <memory>

#include "graph/model_writer.h"
#include "io/model_files.h"

namespace opdiff::tf {

// It writes a GraphDef, whatever it read. `checkpoint` may be empty.
std::unique_ptr<ModelWriter> open_writer(io::ModelFiles& files, const std::string& path,
                                         const std::string& checkpoint);

}  // namespace opdiff::tf
