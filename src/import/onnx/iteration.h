#pragma once

// Scan and SequenceMap, as loops. Implied nodes count their steps, and hand the body its entries.

#include "import/onnx/ops/binding.h"

namespace opdiff::onnx {

// The node has its body as its one region. What must run before it is added to `outer`.
// Both throw InputError.
void make_loop_of_scan(Binding& binding, Graph& graph, Node& node, Region& outer);
void make_loop_of_sequence_map(Graph& graph, Node& node, Region& outer);

}  // namespace opdiff::onnx
