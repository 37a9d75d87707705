#include "compare/clamps.h"

namespace opdiff {

void note_clamps(const RunContext& context, const FirstPass& first_pass, RunReport& result) {
  const double largest = traits(Format::fp16).largest;
  const auto values = [&](ValueId id) {
    return id == no_value ? Statistics() : first_pass.tensors[id].reference.value_or(Statistics());
  };
  const auto clamped = [&](double before, double after) {
    // Clamping a mask's constant loses nothing.
    return before > 1.01 * largest && before < 1e9 && after <= largest && after > 0.98 * largest;
  };
  std::vector<std::string> ops;
  double worst = 0;
  for (const NodeId id : context.program->nodes()) {
    const Node& node = context.node(id);
    if (node.role != Role::general || node.control != Control::none || node.inputs.size() < 2)
      continue;
    const Statistics in = values(node.inputs[0]);
    const Statistics out = values(node.outputs[0]);
    if (in.size() != out.size() || (!clamped(in.max, out.max) && !clamped(-in.min, -out.min)))
      continue;
    ops.push_back(node.name);
    worst = std::max(worst, in.magnitude());
  }
  if (ops.empty()) return;
  result.notes.emplace_back(fact::Clamps{worst, std::move(ops)});
}

}  // namespace opdiff
