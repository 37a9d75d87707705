#pragma once

#include <optional>
#include <string>
#include <vector>

#include "exec/program.h"

namespace opdiff {

// How one op computes. The default is the reference's.
struct Precision {
  std::optional<Format> label;                   // what a report says; none if it has no floats
  std::optional<Format> storage = Format::fp64;  // none: the types that the file declares
  Arithmetic arithmetic;
  bool overflows = true;
  bool underflows = true;
};

// One entry for each node of the graph.
using Plan = std::vector<Precision>;

struct Policy {
  std::optional<Format> precision;  // none: the types that the file declares
  Format accumulator = Format::fp32;
  std::vector<std::string> keep_fp32;  // globs over names and module paths, or "type:OP"
};

// Throws InputError if a pattern matches no op.
Plan make_plan(const Program& program, const Policy& policy);

// The coarsest format of any op that runs, or FP32 if they are all finer.
Format narrowest_format(const Program& program, const Plan& plan);

}  // namespace opdiff
