#include "compare/near_ties.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "tensor/primitives.h"

namespace opdiff {
namespace {

// The main region's rankings of floats, and the integer ops that lead from them to an output.
std::vector<NodeId> ranking_cone(const Program& program) {
  const Graph& graph = program.graph();
  const auto floats = [&](ValueId id) { return graph.holds_floats(id); };
  std::set<ValueId> derived;
  const auto is_derived = [&](ValueId id) { return derived.contains(id); };
  std::vector<NodeId> reached;
  for (const Instruction& instruction : program.main().instructions) {
    const Node& node = graph.nodes[instruction.node];
    if (!node.unsupported.empty() || node.control != Control::none) continue;
    if (node.ranking && node.ranking->output < node.outputs.size() &&
        std::ranges::any_of(node.inputs, floats)) {
      derived.insert(node.outputs[node.ranking->output]);
    } else if (std::ranges::any_of(node.inputs, is_derived) &&
               (std::ranges::none_of(node.outputs, floats) || node.role == Role::move)) {
      derived.insert(node.outputs.begin(), node.outputs.end());
    } else {
      continue;
    }
    derived.erase(no_value);
    reached.push_back(instruction.node);
  }
  std::set<ValueId> wanted(program.outputs().begin(), program.outputs().end());
  std::vector<NodeId> cone;
  for (const NodeId id : std::views::reverse(reached)) {
    const Node& node = graph.nodes[id];
    const auto leads_out = [&](ValueId value) {
      return is_derived(value) && wanted.contains(value);
    };
    if (std::ranges::none_of(node.outputs, leads_out)) continue;
    wanted.insert(node.inputs.begin(), node.inputs.end());
    cone.insert(cone.begin(), id);
  }
  return cone;
}

// Absent if no index was put right.
Tensor forgiven(const RunContext& context, const Tensor& scores, int64_t axis, const Tensor& right,
                const Tensor& given) {
  if (!scores || !right || !given || right.shape() != given.shape() || right.size() == 0) return {};
  const Array lines = around_axis(scores, axis).download();
  const int64_t length = lines.shape[1];
  const int64_t inner = lines.shape[2];
  const int64_t per_outer = right.size() / lines.shape[0];
  const Ints expected = right.download().values<int64_t>();
  Ints indices = given.download().values<int64_t>();
  bool changed = false;
  for (int64_t at = 0; at < std::ssize(indices); ++at) {
    if (indices[at] == expected[at] || indices[at] >= length) continue;
    const auto score = [&](int64_t index) {
      return lines.at<double>((at / per_outer * length + index) * inner + at % inner);
    };
    const double a = score(indices[at]);
    const double b = score(expected[at]);
    const double size = std::max(std::abs(a), std::abs(b));
    if (a == b || (std::isfinite(size) && std::abs(a - b) <= context.tolerance * size)) {
      indices[at] = expected[at];
      changed = true;
    }
  }
  return changed ? index_tensor(*context.reference.backend, right.shape(), indices) : Tensor();
}

// A TopK's values differ only by the tie's gap, so only its indices are put right.
Tensors replayed(const RunContext& context, const Node& node, const Interpreter& reference,
                 const Interpreter& candidate, const std::map<ValueId, Tensor>& mended) {
  Backend& backend = *context.reference.backend;
  if (node.ranking && context.graph().holds_floats(node.inputs[0])) {
    const ValueId indices = node.outputs[node.ranking->output];
    Tensors outputs(node.outputs.size());
    outputs[node.ranking->output] =
        forgiven(context, reference.value(node.inputs[0], backend), node.ranking->axis,
                 reference.value(indices, backend), candidate.value(indices, backend));
    return outputs;
  }
  if (std::ranges::none_of(node.inputs, [&](ValueId id) { return mended.contains(id); })) return {};
  Tensors inputs;
  for (const ValueId id : node.inputs) {
    inputs.push_back(mended.contains(id) ? mended.at(id) : candidate.value(id, backend));
  }
  try {
    return evaluate_op(context.graph(), node, {}, backend, inputs).outputs;
  } catch (const OpError&) {
    return {};
  }
}

}  // namespace

void pin_rankings(Program& program) {
  for (const NodeId id : ranking_cone(program)) {
    const Node& node = program.graph().nodes[id];
    for (const ValueIds* values : {&node.inputs, &node.outputs}) {
      for (const ValueId value : *values) {
        if (value != no_value) program.pin(value);
      }
    }
  }
}

std::map<ValueId, Tensor> without_near_ties(const RunContext& context, const Interpreter& reference,
                                            const Interpreter& candidate) {
  std::map<ValueId, Tensor> mended;
  for (const NodeId id : ranking_cone(*context.program)) {
    const Node& node = context.node(id);
    const Tensors outputs = replayed(context, node, reference, candidate, mended);
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (outputs[index]) mended[node.outputs[index]] = outputs[index];
    }
  }
  return mended;
}

}  // namespace opdiff
