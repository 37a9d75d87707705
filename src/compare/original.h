#pragma once

// With --reference, the model that the target's was converted from.

#include <set>

#include "compare/first_pass.h"

namespace opdiff {

struct AlteredConstant {
  Cause cause;  // conversion, or else the format's range has cut it
  fact::ChangedConstant change;
};

// Keys are of the converted graph.
struct Counterparts {
  std::map<ValueId, ValueId> values;  // the outputs, and results outside loops and branches
  std::map<ValueId, AlteredConstant> constants;
  std::map<ValueId, ScaleStep>
      steps;  // of the values that hold codes, and pair by their real values
  // How an op differs from the original's; none if it does not.
  std::function<std::optional<fact::ConversionFault::Difference>(const std::string& op)>
      difference_of;
};

struct Original {
  Program program;  // its outputs are the counterparts of the converted one's
  const Counterparts* counterparts;
};

// In FP64, if the value holds codes; or else the same array.
Array real_array(const Counterparts& counterparts, ValueId id, const Array& array);

// Runs the original beside the first pass, only as far as that has asked.
class OriginalFollower {
 public:
  OriginalFollower(const RunContext& context, const Original& original);

  // Gives the same, with the original's tensor as its reference if there is one.
  Observation follow(Observation seen);

  // Has the first pass's figures and outputs hold the original as their reference. Gives how many
  // results have a counterpart. Throws InputError if the original cannot run to its end.
  int64_t amend(FirstPass& first_pass);

 private:
  void run_until(ValueId id);

  const RunContext* context_;
  const Original* original_;
  std::set<ValueId> wanted_;
  Interpreter interpreter_;
  std::map<ValueId, Tensor> ahead_;  // computed, and not yet asked for
  std::map<ValueId, TensorReport> reports_;
};

}  // namespace opdiff
