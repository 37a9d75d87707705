#pragma once

#include "import/onnx/reading.h"

namespace opdiff::onnx {

inline bool is_default(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

// Resolves names, binds every node and infers element types. Throws InputError.
void read_graph(Reading& reading);

}  // namespace opdiff::onnx
