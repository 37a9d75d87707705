#include "compare/clamps.h"

#include "exec/range_guard.h"

namespace opdiff {

std::optional<fact::Clamps> find_clamps(const RunContext& context, const FirstPass& first_pass) {
  if (!context.reference.lifts_guards) return std::nullopt;
  const double largest = traits(Format::fp16).largest;
  fact::Clamps clamps{0};
  for (const NodeId id : context.program->nodes()) {
    const Node& node = context.node(id);
    if (!limited_operand(context.graph(), node) || node.outputs[0] == no_value) continue;
    const TensorReport& tensor = first_pass.tensors[node.outputs[0]];
    if (!tensor.reference || !tensor.target) continue;
    const auto is_cut = [&](double lifted, double kept) {
      return lifted > 1.01 * kept && lifted < least_mask && kept >= least_guard && kept <= largest;
    };
    if (!is_cut(tensor.reference->max, tensor.target->max) &&
        !is_cut(-tensor.reference->min, -tensor.target->min))
      continue;
    clamps.ops.push_back(node.name);
    clamps.largest = std::max(clamps.largest, tensor.reference->magnitude());
  }
  return clamps.ops.empty() ? std::nullopt : std::optional(std::move(clamps));
}

}  // namespace opdiff
