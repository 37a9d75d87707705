#pragma once

// Chooses the ops that stay in FP32. docs/fix.md tells how.

#include "cure/trials.h"
#include "graph/model_writer.h"

namespace opdiff {

struct Remedy {
  Repair repair;                  // but for what only the written file can tell
  std::map<NodeId, DType> types;  // for the writer
};

// The trials are curable, and the policy has a 16-bit precision.
Remedy find_remedy(Trials& trials, const Policy& policy, const ModelWriter& writer,
                   double headroom);

}  // namespace opdiff
