#pragma once

#include "import/tensorflow/graph_reader.h"
#include "import/tensorflow/variables/checkpoint.h"

namespace opdiff::tf {

// Tells each variable what the graph would initialise it with.
void find_initializers(Reading& reading);

// Makes a constant of each variable that the checkpoint holds. Throws InputError if it holds none,
// or one of another shape.
void restore_variables(Reading& reading, Checkpoint& checkpoint, const std::string& label);

}  // namespace opdiff::tf
