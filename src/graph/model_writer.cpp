#include "graph/model_writer.h"

#include <algorithm>

namespace opdiff {

DType Retyping::stored(const Graph& graph, ValueId id) const {
  const Value& value = graph.values[id];
  if (!is_float(value.dtype) || !types.contains(value.producer)) return value.dtype;
  const Node& node = graph.nodes[value.producer];
  const auto index =
      static_cast<size_t>(std::ranges::find(node.outputs, id) - node.outputs.begin());
  return index < node.first_exact_output ? types.at(value.producer) : value.dtype;
}

DType Retyping::wanted(const Graph& graph, NodeId id, size_t input) const {
  const Node& node = graph.nodes[id];
  const ValueId value = node.inputs[input];
  if (adapts_to_its_input(node)) return stored(graph, value);
  const bool changes = graph.holds_floats(value) && types.contains(id) && !node.is_exact(input);
  return changes ? types.at(id) : graph.values[value].dtype;
}

bool adapts_to_its_input(const Node& node) {
  return node.is_one_of({OpKind::cast, OpKind::shape, OpKind::size, OpKind::rank});
}

}  // namespace opdiff
