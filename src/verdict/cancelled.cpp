#include "verdict/cancelled.h"

#include <algorithm>

#include "backend/primitives.h"

namespace opdiff {
namespace {

constexpr double share_of_terms = 1e-10;
// Measuring the terms costs a pass, and FP64's noise only reaches this size from terms of 1e13.
constexpr double worth_a_look = 1e-3;

// The largest term of a sum. For a product, the op on absolute values gives the terms' sum.
double size_of_terms(const Experiment& experiment, const Node& node, const Step& step) {
  Tensors terms;
  for (const Tensor& x : step.inputs) {
    terms.push_back(x && is_float(x.dtype()) ? unary(Unary::abs, x) : x);
  }
  if (node.role == Role::product) {
    terms = evaluate_op(experiment.graph(), node, {}, *experiment.reference.backend, terms).outputs;
  }
  double largest = 0;
  for (const Tensor& x : terms) {
    if (!x || !is_float(x.dtype())) continue;
    largest = std::max(largest, summarise(*experiment.threads, x.download()).magnitude());
  }
  return largest;
}

// Moving or scaling noise gives noise, and so does adding it to more noise or to zero.
bool inherits(const Experiment& experiment, const Node& node, const Step& step,
              const std::vector<bool>& cancelled) {
  const auto is_noise = [&](ValueId id) { return id != no_value && cancelled[id]; };
  if (std::ranges::none_of(node.inputs, is_noise)) return false;
  if (node.role == Role::move || node.role == Role::scale) return true;
  if (node.role != Role::sum && node.role != Role::product) return false;
  // A product's addend comes after its two factors.
  const size_t first_addend = node.role == Role::product ? 2 : 0;
  for (size_t index = first_addend; index < node.inputs.size(); ++index) {
    const Tensor& x = step.inputs[index];
    if (!x || !is_float(x.dtype()) || is_noise(node.inputs[index])) continue;
    if (summarise(*experiment.threads, x.download()).magnitude() > 0) return false;
  }
  return true;
}

}  // namespace

void mark_cancelled(const Experiment& experiment, NodeId id, const Step& step,
                    const std::vector<Comparison>& latest, std::vector<bool>& cancelled) {
  const Node& node = experiment.node(id);
  for (const ValueId output : node.outputs) {
    if (!experiment.graph().holds_floats(output)) continue;
    const Statistics& result = latest[output].reference;
    cancelled[output] = false;
    if (result.finite < result.size() || result.magnitude() > worth_a_look) continue;
    cancelled[output] =
        inherits(experiment, node, step, cancelled) ||
        ((node.role == Role::sum || node.role == Role::product) &&
         result.magnitude() < share_of_terms * size_of_terms(experiment, node, step));
  }
}

}  // namespace opdiff
