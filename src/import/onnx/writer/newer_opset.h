#pragma once

// Quantised types came late to ONNX, so an older model must move to a newer opset to hold them.

#include "import/onnx/writer/node_builder.h"

namespace opdiff::onnx {

// Adds the node in the form that the newer opset gives it, with the nodes of its own graphs. Throws
// UnsupportedError for the few ops whose meaning has changed by more than their form.
void add_in_newer_opset(NodeProto node, int64_t from, int64_t to, NodeBuilder& builder);

// The first version of the file format that has this opset's types.
int64_t ir_version_for(int64_t opset);

}  // namespace opdiff::onnx
