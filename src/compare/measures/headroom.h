#pragma once

#include "compare/first_pass.h"

namespace opdiff {

// Sets the headroom of the result and of its ops. Where the graph does not tell whether an overflow
// would do harm, an emulation or a GPU that agrees is run again with those values overflowing.
void measure_headroom(const RunContext& context, const FirstPass& first_pass, RunReport& result);

}  // namespace opdiff
