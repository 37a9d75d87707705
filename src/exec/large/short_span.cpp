#include "exec/large/short_span.h"

#include <set>

namespace opdiff {
namespace {

constexpr size_t most_ops = 64;

bool is_plain(const Program& program, NodeId id) {
  const Node& node = program.graph().nodes[id];
  return node.control == Control::none && node.guards.empty() && !node.merges &&
         node.unsupported.empty() && !node.is_random() && !program.abandoned().contains(id);
}

// Adds the op after those that it needs.
bool add_op(const Program& program, const Recording& recording, NodeId id, std::set<NodeId>& seen,
            std::vector<NodeId>& order) {
  if (id == no_node) return false;
  if (!seen.insert(id).second) return true;
  if (seen.size() > most_ops || !is_plain(program, id)) return false;
  for (const ValueId input : program.graph().nodes[id].inputs) {
    if (input == no_value || program.given(input) != nullptr || recording.contains(input)) continue;
    if (program.is_gradient_seed(input) ||
        !add_op(program, recording, program.graph().values[input].producer, seen, order))
      return false;
  }
  order.push_back(id);
  return true;
}

}  // namespace

std::optional<Tensors> run_short_span(const Interpreter& source, const Recording& recording,
                                      NodeId last, Backend& backend,
                                      const std::function<OpNumerics(NodeId)>& numerics) {
  const Program& program = source.program();
  std::set<NodeId> seen;
  std::vector<NodeId> order;
  if (!add_op(program, recording, last, seen, order)) return std::nullopt;
  std::map<ValueId, Tensor> computed;
  const auto value = [&](ValueId id) {
    if (id == no_value || program.given(id) != nullptr) return source.value(id, backend);
    return recording.contains(id) ? Tensor(backend, recording.at(id)) : computed[id];
  };
  Tensors results;
  for (const NodeId id : order) {
    const Node& node = program.graph().nodes[id];
    Tensors inputs;
    for (const ValueId input : node.inputs) {
      if (!inputs.emplace_back(value(input)) && input != no_value) return std::nullopt;
    }
    try {
      results = evaluate_op(program.graph(), node, numerics(id), backend, inputs).outputs;
    } catch (const OpError&) {
      return std::nullopt;
    } catch (const UnsupportedError&) {
      return std::nullopt;
    }
    for (size_t index = 0; index < results.size(); ++index)
      computed[node.outputs[index]] = results[index];
  }
  return results;
}

}  // namespace opdiff
