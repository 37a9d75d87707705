#pragma once

#include "opdiff/source.h"

namespace opdiff::onnx {

class NodeProto;

// What PyTorch's two exporters leave of a node's origin.
Source source_of(const NodeProto& node);

}  // namespace opdiff::onnx
