#pragma once

// What a real runtime's kernel would give for an op that the target has computed in FP32.

#include "kernel_check/kernel_watch.h"

namespace opdiff {

// For the interpreter's next step, of which the target gave `op_result`.
void try_real_kernels(const RunContext& context, const Interpreter& interpreter,
                      const OpResult& op_result, KernelRecord& record);

}  // namespace opdiff
