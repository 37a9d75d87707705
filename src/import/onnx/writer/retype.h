#pragma once

#include "graph/model_writer.h"
#include "import/onnx/reading.h"

namespace opdiff::onnx {

// It is read as a loop with implied nodes, and written back as it was.
inline bool is_opaque(const Node& node) {
  return node.type == "Scan" || node.type == "SequenceMap";
}

// All of the model but the types stays as it is.
void write_retyped(Reading& reading, const Retyping& retyping, const Destination& destination);

}  // namespace opdiff::onnx
