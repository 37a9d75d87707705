#pragma once

#include "compare/first_pass.h"

namespace opdiff {

// Some models guard against overflow by clamping to FP16's range, as T5 does when it is exported
// in half precision. Both sides obey the graph, so they agree, and the loss would go unmentioned.
void note_clamps(const RunContext& context, const FirstPass& first_pass, RunReport& result);

}  // namespace opdiff
