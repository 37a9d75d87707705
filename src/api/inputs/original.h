#pragma once

#include "api/inputs/prepared_sample.h"
#include "compare/original.h"

namespace opdiff::api {

// The original on the converted model's data. Adds the outputs to the counterparts. Throws
// InputError, in which `path` names it, if an input or an output has no namesake.
Original original_of(const Graph& graph, const std::string& path, const PreparedSample& converted,
                     Counterparts& counterparts);

}  // namespace opdiff::api
