#include "verdict/blame.h"

#include "core/text.h"

namespace opdiff {
namespace {

std::string shapes_of(const Tensors& tensors) {
  std::vector<std::string> shapes;
  for (const Tensor& x : tensors) {
    if (x) shapes.push_back(x.list() ? "list" : to_string(x.shape()));
  }
  return listed(shapes, 5);
}

}  // namespace

Blame blame_at(const Experiment& experiment, const Machine& machine, const Step& step) {
  const NodeId id = machine.next();
  Blame blame{{experiment.op_name(id), Cause::rounding, machine.iterations()},
              id,
              no_node,
              machine.position()};
  if (step.outputs.empty()) return blame;
  blame.culprit.signature =
      fmt::format("{} -> {}", shapes_of(step.inputs), shapes_of(step.outputs));
  return blame;
}

}  // namespace opdiff
