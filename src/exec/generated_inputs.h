#pragma once

// Data for the inputs that the user gave none.

#include <map>
#include <string>
#include <vector>

#include "graph/program.h"
#include "opdiff/options.h"

namespace opdiff {

struct Generation {
  std::map<ValueId, Shape> shapes;
  std::map<ValueId, ValueRange> ranges;
  std::map<std::string, int64_t> dimensions;
  uint64_t seed = 0;
  int64_t most_bytes = INT64_MAX;
  Backend* backend = nullptr;  // runs the variables' initializers
};

struct Generated {
  fact::GeneratedInputs inputs;
  std::vector<std::string> initialised;  // variables that their own initializers filled
};

// Feeds every open input. Throws InputError, or LimitError before it would pass `most_bytes`.
Generated generate_inputs(Program& program, const Generation& generation);

}  // namespace opdiff
