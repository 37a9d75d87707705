#include "kernel_check/real_kernels.h"

#include "policy/kernels.h"
#include "tensor/large/deferred.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

// Rounding the sums before the bias costs one more rounding, unless the bias takes most of them
// away again or they overflow. Nearly every convolution is spared a second run by that.
bool bias_can_matter(const OpResult& op_result, Format format) {
  if (op_result.inputs.size() < 3 || !op_result.inputs[2]) return false;
  const double bias = largest_finite(op_result.inputs[2]);
  const double result = largest_finite(op_result.outputs[0]);
  return bias > 2 * result || bias + result > traits(format).largest;
}

}  // namespace

void try_real_kernels(const RunContext& context, const Interpreter& interpreter,
                      const OpResult& op_result, KernelRecord& record) {
  const Node& node = context.node(interpreter.next());
  const OpNumerics numerics = context.target.numerics(interpreter.next());
  if (op_result.outputs.empty() || !op_result.outputs[0]) return;
  for (const Kernels runtime : runtimes_for(context.graph().framework)) {
    const KernelRow* row = kernel_for(runtime, node, numerics);
    if (row == nullptr) continue;
    const OpNumerics real = following(*row, numerics);
    if (row->holds == InnerValues::product &&
        !bias_can_matter(op_result, real.arithmetic.inner_format))
      continue;
    const OpResult again =
        evaluate_op(context.graph(), node, real, *context.target.backend, op_result.inputs);
    double& drift = record.kernel_drifts[runtime];
    drift = std::max(drift, compare(*context.threads, download_as_stored(op_result.outputs[0]),
                                    download_as_stored(again.outputs[0]))
                                .drift);
  }
}

}  // namespace opdiff
