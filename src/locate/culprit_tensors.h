#pragma once

#include "observe/culprit_site.h"

namespace opdiff {

// Gives the culprit its closeups. Unless a finding has those and no tap wants its tensors, both
// sides run again, as far as the culprit.
void collect_culprit_tensors(const RunContext& context, const Recording* recording,
                             CulpritSite& site);

}  // namespace opdiff
