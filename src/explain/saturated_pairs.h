#pragma once

// Recognises a runtime that adds pairs of INT8 products in 16 bits, as x86 does without VNNI.

#include "compare/first_pass.h"

namespace opdiff {

// For a recording's culprit. If computing the culprit's span that way gives what was recorded,
// the culprit says so. Gives the advice, if the span has weights that can saturate.
std::optional<fact::Step> recognise_saturated_pairs(const RunContext& context, CulpritSite& site);

}  // namespace opdiff
