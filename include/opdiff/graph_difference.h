#pragma once

// How a second graph differs from a first. Reports read this and nothing else.

#include <string>
#include <vector>

#include "opdiff/facts/changes.h"
#include "opdiff/run_report.h"

namespace opdiff {

struct Renaming {
  std::string from;
  std::string to;
};

struct ChangedOp {
  OpName op;  // in the second graph
  std::string first_name;
  std::vector<fact::OpChange> changes;  // apart from its precision
  std::optional<Format> first_precision;
  std::optional<Format> second_precision;

  bool changed_precision() const { return first_precision != second_precision; }
};

struct GraphDifference {
  std::string first;
  std::string second;
  int64_t first_ops = 0;
  int64_t second_ops = 0;
  // Those that TensorFlow's mixed-precision pass has inserted.
  int64_t first_amp_casts = 0;
  int64_t second_amp_casts = 0;
  std::vector<OpName> added;
  std::vector<OpName> removed;
  std::vector<ChangedOp> changed;
  std::vector<Renaming> renamed;

  bool any() const { return !added.empty() || !removed.empty() || !changed.empty(); }
};

}  // namespace opdiff
