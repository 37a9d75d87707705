#pragma once

// In TensorFlow 1 a Switch makes one of its outputs dead, and whatever reads a dead value, even by
// a control edge, is dead too. Tracking which sides of which predicates a value lies on lets us
// drop control edges and keep constants as constants.

#include <map>

#include "graph/graph.h"

namespace opdiff::tf {

// From a predicate and its side to a value that is dead when the other side is taken.
using Conditions = std::map<std::pair<ValueId, bool>, ValueId>;

class ConditionTracker {
 public:
  explicit ConditionTracker(const Graph& graph) : graph_(&graph) {}

  const Conditions& of(ValueId id) const;
  void assign(ValueId id, const Conditions& conditions);

  // Adds those of the inputs.
  Conditions with_inputs(Conditions conditions, const ValueIds& inputs) const;
  // Those that all the inputs share, which is what a Merge keeps.
  Conditions common_to(const ValueIds& inputs) const;
  // What a node must look at, beside its inputs, to learn whether it is dead.
  ValueIds guards(Conditions conditions, const ValueIds& inputs) const;

 private:
  const Graph* graph_;
  std::map<ValueId, Conditions> by_value_;
  Conditions none_;
};

}  // namespace opdiff::tf
