#pragma once

#include "tools/fix/trials.h"

namespace opdiff {

// The ops that stay in FP32, for the framework's own tools.
fact::KeepList keep_list(const Graph& graph, const NodeSet& kept, const AmpLists& lists);

}  // namespace opdiff
