#include "kernel_check/head_start.h"

namespace opdiff {

void HeadStart::begin(const Interpreter& reference, const Interpreter& target,
                      const ExecutionMode& mode) {
  cancel();
  if (!mode.backend->is_device() || target.done() ||
      target.phase() != Interpreter::Phase::compute || target.position() != reference.position())
    return;
  step_ = std::async(std::launch::async, [&target, mode] {
    OpResult op_result = target.evaluate(mode);
    // The device keeps the host's copies, which the statistics are about to need.
    for (const Tensor& output : op_result.outputs) {
      if (output && !output.list() && output.is_dense()) output.stored().download();
    }
    return op_result;
  });
}

OpResult HeadStart::evaluate(const Interpreter& target, const ExecutionMode& mode) {
  return step_.valid() ? step_.get() : target.evaluate(mode);
}

}  // namespace opdiff
