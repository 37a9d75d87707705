#pragma once

// All that a comparison of two traces or recordings found.

#include "opdiff/number.h"
#include "opdiff/run_report.h"

namespace opdiff {

struct ChangedTensor {
  std::string name;
  std::string op;  // empty if neither file knows it
  size_t sample;
  size_t place;  // among those compared in its sample, from 1
  fact::TensorChange change;
  std::optional<double> drift;  // if both files hold its values
  Statistics first;
  Statistics second;
};

struct ValueDifference {
  std::string first;
  std::string second;
  double tolerance = 0;
  size_t samples = 0;
  int64_t compared = 0;
  std::vector<ChangedTensor> changed;  // in the order of the run
  std::vector<std::string> only_first;
  std::vector<std::string> only_second;
  std::vector<fact::Note> notes;

  bool any() const { return !changed.empty(); }
};

}  // namespace opdiff
