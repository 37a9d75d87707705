#pragma once

// A float model, and the quantisation that is being studied on it.

#include <memory>
#include <set>

#include "explain/diagnose.h"
#include "explain/quantisation_cause.h"

namespace opdiff {

using OpSet = std::set<NodeId>;
using EvidenceByOp = std::map<NodeId, QuantisationEvidence>;

class Subject {
 public:
  virtual ~Subject() = default;

  // The ops that lose something, in the order of the run.
  virtual std::vector<NodeId> ops() const = 0;
  // With no ops, this is the float model's own plan.
  virtual Plan only(const OpSet& ops) const = 0;
  virtual Plan without(const OpSet& excluded) const = 0;
  // The ops that would keep this op's tensors quantised, were it excluded alone.
  virtual OpSet neighbours(NodeId) const { return {}; }
  // Adds what the float model's next step shows.
  virtual void examine(const RunContext& context, const Interpreter& before,
                       EvidenceByOp& evidence) const = 0;
};

// The policy has a recipe.
std::unique_ptr<Subject> subject_of_recipe(const Program& program, const Policy& policy);

}  // namespace opdiff
