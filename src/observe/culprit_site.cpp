#include "observe/culprit_site.h"

namespace opdiff {
namespace {

std::vector<std::optional<Shape>> shapes_of(const Tensors& tensors) {
  std::vector<std::optional<Shape>> shapes;
  for (const Tensor& x : tensors) {
    if (x) shapes.push_back(x.list() ? std::nullopt : std::optional(x.shape()));
  }
  return shapes;
}

}  // namespace

CulpritSite site_at(const RunContext& context, const Interpreter& interpreter,
                    const OpResult& op_result) {
  const NodeId id = interpreter.next();
  CulpritSite site{{context.op_name(id), Cause::rounding, interpreter.iterations()},
                   id,
                   no_node,
                   interpreter.position()};
  if (op_result.outputs.empty()) return site;
  site.culprit.signature =
      fact::OpShapes{shapes_of(op_result.inputs), shapes_of(op_result.outputs)};
  return site;
}

}  // namespace opdiff
