#pragma once

// A GraphDef does not say what it is for, so its outputs and its backward pass must be found.

#include "import/tensorflow/graph_reader.h"

namespace opdiff::tf {

// Those of the serving signature, whose keys become their names and those of its inputs, or those
// that a node lists in its attribute "_outputs"; and then what the ops before them write. Otherwise
// the gradients that an optimiser applies, and the values that nothing consumes.
void find_outputs(Reading& reading, const MetaGraphDef& model);

// Where tf.gradients or a GradientTape starts a backward pass.
void find_gradient_seeds(Reading& reading);

}  // namespace opdiff::tf
