#pragma once

// Which reported tensor comes from which, through loops and the nodes that reports leave out.

#include <map>

#include "compare/first_pass.h"

namespace opdiff {

class Lineage {
 public:
  Lineage(const RunContext& context, const FirstPass& first_pass);

  // The nearest results of ops, or inputs of the model.
  std::vector<std::string> inputs_of(NodeId id) const;

  // The tensors from the culprit to a failing output, or to any if none fails. Where there is a
  // choice, it follows the drift. Empty if there is no such way.
  std::vector<std::string> path_from(const CulpritSite& site,
                                     const std::vector<OutputReport>& outputs) const;

 private:
  ValueIds parents_of(ValueId id) const;
  bool is_reported(ValueId id) const;
  std::vector<std::string> names_along(const std::map<ValueId, ValueId>& onward,
                                       ValueId start) const;

  const RunContext* context_;
  const FirstPass* first_pass_;
  std::map<ValueId, ValueIds> linked_;
};

}  // namespace opdiff
