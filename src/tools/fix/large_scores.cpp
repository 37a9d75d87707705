#include "policy/kernels.h"
#include "tools/fix/trials.h"

namespace opdiff {

std::map<NodeId, double> Trials::largest_scores() const {
  std::map<NodeId, double> largest;
  for (const NodeId id : program().nodes()) {
    const KernelRow* row = kernel_for(Kernels::onnxruntime_cuda, graph().nodes[id], plan_[id]);
    if (row != nullptr && row->holds == InnerValues::scores) largest[id] = 0;
  }
  if (largest.empty()) return largest;
  Plan plan(plan_.size());
  for (auto& [id, size] : largest)
    plan[id].arithmetic = {
        .inner = InnerValues::scores, .inner_format = Format::fp64, .largest_inner = &size};
  const StageTimer timer(*cases_.front().context.monitor, Stage::weighing);
  for (const Case& sample : cases_) {
    Interpreter interpreter(sample.program);
    ExecutionMode exact = sample.context.reference;
    exact.plan = &plan;
    sample.context.finish(interpreter, exact);
  }
  return largest;
}

}  // namespace opdiff
