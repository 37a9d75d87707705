#pragma once

// Which tensors of a fault get a closeup, and what counts as wrong in them.

#include "observe/closeup_builder.h"
#include "observe/run_context.h"

namespace opdiff {

ErrorRule error_rule_for(Cause cause, const Array& reference, double tolerance);

// The input that the format's range cut into, if there is one, and the result that is most wrong.
// `on_reference` is null if the reference did not take this step.
std::vector<Closeup> closeups_of(const RunContext& context, NodeId id, Cause cause,
                                 const Ints& iterations, const OpResult* on_reference,
                                 const OpResult& on_target);

}  // namespace opdiff
