#pragma once

#include "opdiff/source.h"

namespace opdiff::onnx {

class NodeProto;

// What PyTorch's two exporters leave of a node's origin.
Source source_of(const NodeProto& node);

// See Node::call and Node::in_place. Only PyTorch's current exporter tells these.
std::string call_of(const NodeProto& node);
bool is_in_place(const NodeProto& node);

}  // namespace opdiff::onnx
