#pragma once

// Holds each recorded tensor to its bound, taken from the recorded tensors before it.

#include <vector>

#include "kernel_check/bound_check.h"

namespace opdiff {

struct RecordingCheck {
  // The last op of each span has one. An op whose inputs are all recorded is a span by itself.
  std::map<NodeId, BoundCheck> checks;
  std::vector<std::optional<fact::Omission>> not_judged;  // for each node
  // What the target's interpreter can go on from: the recording, less what has a wrong shape.
  Recording usable;

  bool convicts(NodeId id) const {
    return checks.contains(id) && checks.at(id).violation && !not_judged[id];
  }
};

RecordingCheck check_recording(const RunContext& context, const Recording& recording);

// A 16-bit accumulator is only a warning until it does harm. If this op has that warning, it and
// all its kind from the same line are then outside their bounds. False if it has none.
bool convict_for_own_sums(const Graph& graph, NodeId harmful, RecordingCheck& check);

// The op, and those before it whose results were not recorded, in the order in which they run.
std::vector<NodeId> span_of(const Program& program, const Recording& recording, NodeId last);

}  // namespace opdiff
