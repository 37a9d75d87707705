#pragma once

// An op with its inputs and results on both sides, for a debugger to show.

#include "observe/run_context.h"
#include "opdiff/listener.h"

namespace opdiff {

// `on_reference` or `on_target` is null if that side did not take the step.
OpSnapshot snapshot_of(const RunContext& context, NodeId id, const OpResult* on_reference,
                       const OpResult* on_target, std::optional<Cause> cause);

// For a culprit that is no op.
OpSnapshot snapshot_of_given(const RunContext& context, ValueId id);

}  // namespace opdiff
