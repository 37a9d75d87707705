#pragma once

// Which tensors of a fault get a closeup, and what counts as wrong in them.

#include "verdict/experiment.h"
#include "verdict/fit.h"
#include "verdict/tally.h"

namespace opdiff {

Standard standard_for(Cause cause, const Array& reference, double tolerance);

// The input that the format's range cut into, if there is one, and the result that is most wrong.
// `ours` is null if the reference did not take this step.
std::vector<Closeup> closeups_of(const Experiment& experiment, NodeId id, Cause cause,
                                 const Ints& iterations, const Step* ours, const Step& theirs);

// Of a result that is outside its bound.
Closeup closeup_of(const Experiment& experiment, const Evidence& evidence);

}  // namespace opdiff
