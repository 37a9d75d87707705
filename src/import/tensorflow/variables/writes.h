#pragma once

// What a function writes is among its outputs.

#include "import/tensorflow/graph_reader.h"

namespace opdiff::tf {

// Adds "written/NAME" for each variable that `state` has a version of, after the gradients from
// which those were computed.
void add_written_outputs(Reading& reading, const State& state);

// For the graph that `opdiff watch` makes of one step, every op is judged. `updates` has three
// names for each variable that is an output: its own, and those of its new and its old value.
// Throws InputError.
void adopt_tape(Graph& graph, const std::vector<std::string>& updates);

}  // namespace opdiff::tf
