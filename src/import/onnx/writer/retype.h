#pragma once

#include "graph/model_writer.h"
#include "import/onnx/reading.h"

namespace opdiff::onnx {

// All of the model but the types stays as it is.
void write_retyped(Reading& reading, const Retyping& retyping, const Destination& destination);

}  // namespace opdiff::onnx
