#include "compare/rounding_noise.h"

#include <algorithm>

#include "tensor/primitives.h"

namespace opdiff {
namespace {

constexpr double share_of_terms = 1e-10;

// The largest term of a sum. For a product, the op on absolute values gives the terms' sum.
double size_of_terms(const RunContext& context, const Node& node, const OpResult& op_result) {
  Tensors terms;
  for (const Tensor& x : op_result.inputs) {
    terms.push_back(x && is_float(x.dtype()) ? unary(Unary::abs, x) : x);
  }
  if (node.role == Role::product) {
    terms = evaluate_op(context.graph(), node, {}, *context.reference.backend, terms).outputs;
  }
  double largest = 0;
  for (const Tensor& x : terms) {
    if (!x || !is_float(x.dtype())) continue;
    largest = std::max(largest, summarise(*context.threads, x.download()).magnitude());
  }
  return largest;
}

// Moving or scaling noise gives noise, and so does adding it to more noise or to zero.
bool inherits(const RunContext& context, const Node& node, const OpResult& op_result,
              const std::vector<bool>& noisy) {
  const auto is_noise = [&](ValueId id) { return id != no_value && noisy[id]; };
  if (std::ranges::none_of(node.inputs, is_noise)) return false;
  if (node.role == Role::move || node.role == Role::scale || node.kind == OpKind::cast) return true;
  if (node.role != Role::sum && node.role != Role::product) return false;
  // A product's addend comes after its two factors.
  const size_t first_addend = node.role == Role::product ? 2 : 0;
  for (size_t index = first_addend; index < node.inputs.size(); ++index) {
    const Tensor& x = op_result.inputs[index];
    if (!x || !is_float(x.dtype()) || is_noise(node.inputs[index])) continue;
    if (summarise(*context.threads, x.download()).magnitude() > 0) return false;
  }
  return true;
}

}  // namespace

void mark_rounding_noise(const RunContext& context, NodeId id, const OpResult& op_result,
                         const std::vector<Comparison>& latest, std::vector<bool>& noisy) {
  const Node& node = context.node(id);
  for (const ValueId output : node.outputs) {
    if (!context.graph().holds_floats(output)) continue;
    const Statistics& result = latest[output].reference;
    noisy[output] = false;
    if (result.finite < result.size() || result.magnitude() > largest_noise) continue;
    noisy[output] = inherits(context, node, op_result, noisy) ||
                    ((node.role == Role::sum || node.role == Role::product) &&
                     result.magnitude() < share_of_terms * size_of_terms(context, node, op_result));
  }
}

}  // namespace opdiff
