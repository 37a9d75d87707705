#pragma once

#include <cstdint>
#include <map>

namespace opdiff {

// D(k): the outputs' drift when the first k steps are the target's, and the rest the reference's.
// Each point costs a run, and is measured once.
class DriftCurve {
 public:
  DriftCurve(int64_t steps, double final_drift, double tolerance)
      : steps_(steps), tolerance_(tolerance), drifts_{{0, 0}, {steps, final_drift}} {}
  virtual ~DriftCurve() = default;

  int64_t steps() const { return steps_; }
  double tolerance() const { return tolerance_; }
  double drift_at(int64_t step) {
    if (!drifts_.contains(step)) drifts_.emplace(step, measure(step));
    return drifts_.at(step);
  }
  // Every point that is known so far.
  const std::map<int64_t, double>& measured() const { return drifts_; }

 private:
  virtual double measure(int64_t step) = 0;

  int64_t steps_;
  double tolerance_;
  std::map<int64_t, double> drifts_;
};

}  // namespace opdiff
