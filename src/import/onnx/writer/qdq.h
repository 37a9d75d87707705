#pragma once

#include "graph/model_writer.h"
#include "import/onnx/reading.h"

namespace opdiff::onnx {

// Writes the float model with QuantizeLinear and DequantizeLinear nodes on those edges, which lie
// outside its loops and branches. The float weights that nothing reads any more are left out.
void write_qdq(Reading& reading, const Quantising& quantising, const Destination& destination);

}  // namespace opdiff::onnx
