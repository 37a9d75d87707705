#pragma once

// Quantisers as nodes of ONNX's own domain.

#include "graph/quantised.h"
#include "import/onnx/writer/node_builder.h"

namespace opdiff::onnx {

// The first opset that can hold them all.
int64_t opset_for(const Quantising& quantising);

// Each gives the name of the real values, in FP32.
std::string add_dequantised(const StoredConstant& constant, NodeBuilder& builder);
std::string add_round_trip(const std::string& x, const TensorQuantiser& quantiser,
                           NodeBuilder& builder);

}  // namespace opdiff::onnx
