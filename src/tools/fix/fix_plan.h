#pragma once

// Chooses the ops that stay in FP32. docs/reference/fix.md tells how.

#include "graph/model_writer.h"
#include "tools/fix/trials.h"

namespace opdiff {

struct FixPlan {
  FixReport fix;                  // but for what only the written file can tell
  std::map<NodeId, DType> types;  // for the writer
};

// The trials are curable, and the policy has a 16-bit precision.
FixPlan find_fix_plan(Trials& trials, const Policy& policy, const ModelWriter& writer,
                      double headroom);

}  // namespace opdiff
