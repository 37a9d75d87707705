#pragma once

#include <deque>

#include "compare/first_pass.h"
#include "locate/drift_curve.h"

namespace opdiff {

// Measures the curve by replays: a copy of the target's interpreter goes on as the reference.
class Replayer final : public DriftCurve {
 public:
  // D is measured against `tolerance`: a gradient that is allowed more counts for less.
  Replayer(const RunContext& context, const FirstPass& first_pass, double final_drift,
           double tolerance);

  // The outputs' drift when the reference finishes this interpreter's run.
  double drift_from(Interpreter interpreter) const;
  // The target's interpreter, just before it takes this step.
  Interpreter target_at(int64_t step);

 private:
  double measure(int64_t step) override;

  struct Snapshot {
    int64_t step;
    Interpreter interpreter;
  };

  void keep(const Snapshot& snapshot);

  const RunContext* context_;
  const FirstPass* first_pass_;

  std::deque<Snapshot> snapshots_;
};

}  // namespace opdiff
