#pragma once

#include "observe/culprit_site.h"

namespace opdiff {

// Who else wants to see the culprit's tensors. Either may be null.
struct Onlookers {
  Observer tensors;  // its computed inputs and its results; with holes, the inputs of its span
  SnapshotObserver snapshot;
};

// Gives the culprit its closeups. Unless a finding has those and no one else is looking, both
// sides run again, as far as the culprit.
void collect_culprit_tensors(const RunContext& context, const Recording* recording,
                             CulpritSite& site, const Onlookers& onlookers);

}  // namespace opdiff
