#pragma once

// Holds each recorded tensor to its bound, taken from the recorded tensors before it.

#include <vector>

#include "verdict/bound.h"

namespace opdiff {

struct Audit {
  // The last op of each span has one. An op whose inputs are all recorded is a span by itself.
  std::map<NodeId, BoundCheck> checks;
  std::vector<std::string> not_judged;  // for each node: why, or nothing
  // What the target's machine can go on from: the recording, less what has a wrong shape.
  Recording usable;

  bool convicts(NodeId id) const {
    return checks.contains(id) && !checks.at(id).violation.empty() && not_judged[id].empty();
  }
};

// Whether the target is a recording that lacks this value.
inline bool is_hole(const Experiment& experiment, ValueId id) {
  return experiment.audit != nullptr && !experiment.audit->usable.contains(id);
}

Audit audit_recording(const Experiment& experiment, const Recording& recording);

// The op, and those before it whose results were not recorded, in the order in which they run.
std::vector<NodeId> span_of(const Program& program, const Recording& recording, NodeId last);

}  // namespace opdiff
