#pragma once

#include <string>

#include "opdiff/run_report.h"

namespace opdiff {

// Folds the results of several samples into one. Its culprit and outputs are those of the first
// sample that diverges; failing that, of the first that is incomplete; and else of the worst.
class SampleSeries {
 public:
  // True if this sample is now the one that the report is about. A result that is itself folded
  // keeps the names of its samples.
  bool add(const std::string& name, RunReport result);
  bool has_diverged() const { return !samples_.empty() && leader_.verdict == Verdict::diverged; }

  RunReport result() &&;

 private:
  void add_ops(std::vector<OpReport> ops);
  void add_findings(const std::vector<Finding>& findings);

  RunReport leader_;
  std::vector<SampleReport> samples_;
  std::vector<OpReport> ops_;
  std::vector<OutputReport> outputs_;
  std::vector<Finding> findings_;
  std::optional<Headroom> headroom_;
};

}  // namespace opdiff
