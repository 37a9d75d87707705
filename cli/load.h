#pragma once

#include "cli/options.h"
#include "exec/generated_inputs.h"

namespace opdiff::cli {

struct Loaded {
  Program program;
  Generated generated;
  std::vector<std::string> notes;
};

// Picks the outputs, reads the inputs and generates the missing ones.
Loaded load_program(const Graph& graph, const RunOptions& options, int64_t most_bytes);

// What to tell of the generated inputs; empty if there are none.
std::string describe(const Generated& generated);

}  // namespace opdiff::cli
