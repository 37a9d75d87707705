#include "import/tensorflow/variables/state.h"

#include <algorithm>

namespace opdiff::tf {

const State::Versions& State::versions() const {
  static const Versions none;
  return versions_ ? *versions_ : none;
}

ValueId State::version_of(ValueId variable) const {
  const auto found = std::ranges::lower_bound(versions(), std::pair(variable, no_value));
  return found != versions().end() && found->first == variable ? found->second : variable;
}

void State::join(const State& other) {
  if (!other.versions_ || other.versions_ == versions_) return;
  Versions both;
  std::ranges::merge(versions(), other.versions(), std::back_inserter(both));
  Versions newest;
  for (const auto& entry : both) {
    if (!newest.empty() && newest.back().first == entry.first) newest.pop_back();
    newest.push_back(entry);
  }
  if (newest == other.versions()) {
    versions_ = other.versions_;
  } else if (newest != versions()) {
    versions_ = std::make_shared<const Versions>(std::move(newest));
  }
}

void State::write(ValueId variable, ValueId version) {
  State single;
  single.versions_ = std::make_shared<const Versions>(Versions{{variable, version}});
  join(single);
}

}  // namespace opdiff::tf
