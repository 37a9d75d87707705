#pragma once

// An op with its inputs and results on both sides, for a debugger to show.

#include "observe/run_context.h"

namespace opdiff {

// The arrays are aligned, and bool, i64, f32 or f64. A side that lacks the tensor has none.
struct TensorSnapshot {
  TensorReport report;
  std::optional<Array> reference;
  std::optional<Array> target;
  std::vector<Element> worst;
};

struct OpSnapshot {
  OpName op;
  Ints iterations;
  std::optional<Cause> cause;
  std::optional<fact::Evidence> evidence;
  std::vector<TensorSnapshot> inputs;  // as the op computes with them
  std::vector<TensorSnapshot> results;
};

// `on_reference` or `on_target` is null if that side did not take the step.
OpSnapshot snapshot_of(const RunContext& context, NodeId id, const OpResult* on_reference,
                       const OpResult* on_target, std::optional<Cause> cause);

// For a culprit that is no op.
OpSnapshot snapshot_of_given(const RunContext& context, ValueId id);

}  // namespace opdiff
