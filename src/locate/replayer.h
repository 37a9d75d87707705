#pragma once

#include <deque>
#include <map>

#include "compare/first_pass.h"

namespace opdiff {

// Measures D(k): the outputs' drift when the first k steps are the target's, and the rest the
// reference's.
class Replayer {
 public:
  // D is measured against `tolerance`: a gradient that is allowed more counts for less.
  Replayer(const RunContext& context, const FirstPass& first_pass, double final_drift,
           double tolerance);

  double tolerance() const { return tolerance_; }

  double drift_at(int64_t step);
  // The outputs' drift when the reference finishes this interpreter's run.
  double drift_from(Interpreter interpreter) const;
  // The target's interpreter, just before it takes this step.
  Interpreter target_at(int64_t step);

  // Every D(k) that is known so far.
  const std::map<int64_t, double>& measured() const { return drifts_; }

 private:
  struct Snapshot {
    int64_t step;
    Interpreter interpreter;
  };

  const RunContext* context_;
  const FirstPass* first_pass_;
  double tolerance_;
  std::map<int64_t, double> drifts_;
  std::deque<Snapshot> snapshots_;
};

}  // namespace opdiff
