#pragma once

#include "compare/value_pairs.h"
#include "observe/culprit_site.h"

namespace opdiff {

// Where the context's program leaves its original for good, on the way to these outputs.
CulpritSite locate_departure(const RunContext& context, const Graph& original,
                             const ValuePairs& paired, const ValueIds& wrong_outputs);

}  // namespace opdiff
