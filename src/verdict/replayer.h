#pragma once

#include <deque>
#include <map>

#include "verdict/survey.h"

namespace opdiff {

// Measures D(k): the outputs' drift when the first k steps are the target's, and the rest the
// reference's.
class Replayer {
 public:
  // D is measured against `tolerance`: a gradient that is allowed more counts for less.
  Replayer(const Experiment& experiment, const Survey& survey, double final_drift,
           double tolerance);

  double tolerance() const { return tolerance_; }

  double drift_at(int64_t step);
  // The outputs' drift when the reference finishes this machine's run.
  double drift_from(Machine machine) const;
  // The target's machine, just before it takes this step.
  Machine target_at(int64_t step);

  // Every D(k) that is known so far.
  const std::map<int64_t, double>& measured() const { return drifts_; }

 private:
  struct Snapshot {
    int64_t step;
    Machine machine;
  };

  const Experiment* experiment_;
  const Survey* survey_;
  double tolerance_;
  std::map<int64_t, double> drifts_;
  std::deque<Snapshot> snapshots_;
};

}  // namespace opdiff
