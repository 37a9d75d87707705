#pragma once

// The ops that hold a value near or past the end of a format's range.

#include "tools/fix/trials.h"

namespace opdiff {

struct Hazards {
  // A value is lost unless the op that gives it and all that read it are kept. So they go together.
  std::vector<NodeSet> clusters;
  std::map<NodeId, fact::LargeValue> reasons;
  // The factor by which the op's values must be able to grow, which is greater for a square.
  std::map<NodeId, double> headrooms;
};

Hazards find_hazards(const Trials& trials, const NodeSet& low, Format format, double headroom);

}  // namespace opdiff
