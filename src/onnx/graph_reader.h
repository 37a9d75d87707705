#pragma once

#include "graph/graph.h"
#include "onnx/tensors.h"

namespace opdiff::onnx {

class GraphProto;

inline bool is_default(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

// Resolves names, binds every node and infers element types. Throws InputError.
Graph read_graph(const GraphProto& proto, int64_t opset, TensorReader& tensors);

}  // namespace opdiff::onnx
