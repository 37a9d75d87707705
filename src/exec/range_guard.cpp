#include "exec/range_guard.h"

#include "tensor/primitives.h"

namespace opdiff {
namespace {

constexpr int longest_chain = 8;

// One of some constants, as in where(isinf(x).any(), 64504, 65504).
bool is_fixed(const Graph& graph, ValueId id, int depth = 0) {
  const Value& value = graph.values[id];
  if (value.constant) return value.constant->size() == 1;
  if (value.producer == no_node || depth == longest_chain) return false;
  const Node& node = graph.nodes[value.producer];
  const auto holds = [&](ValueId input) {
    return !graph.holds_floats(input) || is_fixed(graph, input, depth + 1);
  };
  if (node.role == Role::move && !node.inputs.empty() && node.inputs[0] != no_value)
    return is_fixed(graph, node.inputs[0], depth + 1);
  return node.is_one_of({OpKind::select, OpKind::negate, OpKind::subtract, OpKind::fill}) &&
         std::ranges::all_of(node.inputs, holds);
}

}  // namespace

std::optional<size_t> limited_operand(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || !graph.holds_floats(node.inputs[0])) return std::nullopt;
  if (node.kind == OpKind::clamp) return 0;
  if (!node.is_one_of({OpKind::minimum, OpKind::maximum}) || node.inputs.size() != 2 ||
      node.inputs[1] == no_value)
    return std::nullopt;
  if (is_fixed(graph, node.inputs[1])) return 0;
  return is_fixed(graph, node.inputs[0]) ? std::optional<size_t>(1) : std::nullopt;
}

Tensor with_guard_lifted(const Tensor& operand, const Tensor& result) {
  if (result.size() == 0 || operand.size() != result.size()) return result;
  const Tensor kept = unary(Unary::abs, result);
  const Tensor most = reduce_axis(Reduce::maximum, reshape(kept, {kept.size()}), 0);
  if (most.download().at<double>(0) < least_guard) return result;
  const Tensor x = reshape(cast(operand, result.dtype()), result.shape());
  const Tensor given = unary(Unary::abs, x);
  const auto less = [](const Tensor& a, const Tensor& b) { return binary(Binary::less, a, b); };
  const auto both = [](const Tensor& a, const Tensor& b) { return binary(Binary::minimum, a, b); };
  const Tensor at_the_end = both(less(scalar_like(x, least_guard - 1), kept),
                                 less(kept, scalar_like(x, traits(Format::fp16).largest + 32)));
  const Tensor was_cut = both(less(kept, given), less(given, scalar_like(x, least_mask)));
  return select(both(at_the_end, was_cut), x, result);
}

}  // namespace opdiff
