#pragma once

#include "tools/fix/trials.h"

namespace opdiff {

// The ops that stay in FP32, as each of the tools for this framework takes them.
std::vector<ToolList> tool_lists(const Graph& graph, const NodeSet& kept, const AmpLists& lists);

}  // namespace opdiff
