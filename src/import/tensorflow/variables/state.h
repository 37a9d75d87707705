#pragma once

// A write makes a new value, a version of its variable. An op reads the latest version that was
// written by an op before it, along data or control edges. So a graph's initialisers and its saver
// change nothing for the ops that do not wait for them.

#include <memory>

#include "graph/graph.h"

namespace opdiff::tf {

// Immutable, and cheap to copy.
class State {
 public:
  // Sorted by variable.
  using Versions = std::vector<std::pair<ValueId, ValueId>>;

  const Versions& versions() const;
  // The variable itself, if nothing has written it.
  ValueId version_of(ValueId variable) const;

  // Of two versions, the one that was read from the file later is the newer.
  void join(const State& other);
  void write(ValueId variable, ValueId version);

 private:
  std::shared_ptr<const Versions> versions_;
};

}  // namespace opdiff::tf
