#pragma once

#include "reports/sentences/sections.h"

namespace opdiff::reports {

// For a diverging run that has no tried cure: the tool that gets furthest with its fault.
void add_next_step(const RunReport& result, std::vector<Section>& sections);

}  // namespace opdiff::reports
