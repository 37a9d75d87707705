#include "import/tensorflow/conditions.h"

namespace opdiff::tf {

const Conditions& ConditionTracker::of(ValueId id) const {
  const auto found = by_value_.find(id);
  return found == by_value_.end() ? none_ : found->second;
}

void ConditionTracker::assign(ValueId id, const Conditions& conditions) {
  if (!conditions.empty()) by_value_[id] = conditions;
}

Conditions ConditionTracker::with_inputs(Conditions conditions, const ValueIds& inputs) const {
  for (const ValueId input : inputs) conditions.insert(of(input).begin(), of(input).end());
  return conditions;
}

Conditions ConditionTracker::common_to(const ValueIds& inputs) const {
  Conditions common = with_inputs({}, inputs);
  for (const ValueId input : inputs) {
    std::erase_if(common, [&](const auto& entry) { return !of(input).contains(entry.first); });
  }
  return common;
}

ValueIds ConditionTracker::guards(Conditions conditions, const ValueIds& inputs) const {
  for (const ValueId input : inputs) {
    // A constant is never dead.
    if (input == no_value || graph_->values[input].constant) continue;
    for (const auto& [side, witness] : of(input)) conditions.erase(side);
  }
  ValueIds witnesses;
  for (const auto& [side, witness] : conditions) witnesses.push_back(witness);
  return witnesses;
}

}  // namespace opdiff::tf
