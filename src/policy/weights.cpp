#include "policy/weights.h"

#include <algorithm>

namespace opdiff {
namespace {

ValueId behind_identities(const Graph& graph, ValueId id) {
  while (id != no_value && graph.values[id].producer != no_node) {
    const Node& node = graph.nodes[graph.values[id].producer];
    if (node.kind != OpKind::identity || node.inputs.empty()) break;
    id = node.inputs[0];
  }
  return id;
}

void mark_constants(const Program& program, const Schedule& schedule, std::vector<bool>& constant) {
  const Graph& graph = program.graph();
  const auto is_constant = [&](ValueId id) { return id == no_value || constant[id]; };
  for (const Instruction& instruction : schedule.instructions) {
    const Node& node = graph.nodes[instruction.node];
    // TensorFlow hands weights into a loop as carried values that never change.
    for (size_t at = 2; node.control == Control::loop && at < node.inputs.size(); ++at) {
      const Region& body = node.regions.front();
      constant[body.inputs[at]] = is_constant(node.inputs[at]) &&
                                  behind_identities(graph, body.outputs[at - 1]) == body.inputs[at];
    }
    for (const Schedule& inner : instruction.regions) mark_constants(program, inner, constant);
    if (node.control != Control::none || node.is_random()) continue;
    // A value that passes a branch's condition is still itself.
    const bool hands_on = node.role == Role::move && node.outputs.size() == 2 &&
                          node.inputs.size() == 2 && is_constant(node.inputs[0]) &&
                          !is_constant(node.inputs[1]) &&
                          graph.values[node.inputs[1]].dtype == DType::boolean;
    for (const ValueId id : node.outputs) {
      if (id != no_value && program.given(id) == nullptr)
        constant[id] = hands_on || std::ranges::all_of(node.inputs, is_constant);
    }
  }
}

// The value that a weight is made from, or none if it is made from codes.
ValueId stored_weight(const Graph& graph, ValueId id) {
  while (graph.values[id].producer != no_node) {
    const Node& node = graph.nodes[graph.values[id].producer];
    if (node.quantised) return no_value;
    if (node.inputs.empty() || !graph.holds_floats(node.inputs[0])) break;
    id = node.inputs[0];
  }
  return id;
}

// A bias, a mask or a first state may be constant too.
bool can_be_weight(const Graph& graph, const Node& node, size_t index) {
  const ValueId stored = stored_weight(graph, node.inputs[index]);
  if (stored == no_value) return false;
  if (node.role == Role::recurrent) return index == 1 || index == 2;
  if (node.inputs.size() == 2 || node.kind == OpKind::einsum) return true;
  if (!node.is_one_of({OpKind::matmul, OpKind::compound_matmul})) return index == 1;
  // Formats differ on where the bias stands, so only its shape tells.
  const Value& value = graph.values[stored];
  if (!value.constant) return !value.shape || value.shape->size() > 1;
  const Shape& shape = value.constant->shape;
  return shape.size() > 1 && (index < 2 || shape[0] > 1 || shape[1] == 1);
}

}  // namespace

std::vector<bool> constant_values(const Program& program) {
  const Graph& graph = program.graph();
  std::vector<bool> constant;
  for (const Value& value : graph.values)
    constant.push_back(value.constant.has_value() || value.is_variable);
  mark_constants(program, program.main(), constant);
  return constant;
}

std::map<NodeId, std::vector<size_t>> products_with_weights(const Program& program) {
  const Graph& graph = program.graph();
  const std::vector<bool> constant = constant_values(program);
  std::map<NodeId, std::vector<size_t>> products;
  for (const NodeId id : program.nodes()) {
    const Node& node = graph.nodes[id];
    if (!multiplies(node.role) || node.quantised || !node.unsupported.empty()) continue;
    std::vector<size_t> weights;
    bool has_activations = false;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      if (!graph.holds_floats(node.inputs[index])) continue;
      has_activations |= !constant[node.inputs[index]];
      if (constant[node.inputs[index]] && can_be_weight(graph, node, index))
        weights.push_back(index);
    }
    if (has_activations && !weights.empty()) products[id] = std::move(weights);
  }
  return products;
}

}  // namespace opdiff
