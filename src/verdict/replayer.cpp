#include "verdict/replayer.h"

#include "verdict/judge.h"

namespace opdiff {
namespace {

// Each holds every tensor that is live at its step.
constexpr size_t most_snapshots = 4;
constexpr std::string_view stage = "Searching";

}  // namespace

Replayer::Replayer(const Experiment& experiment, const Survey& survey, double final_drift,
                   double tolerance)
    : experiment_(&experiment),
      survey_(&survey),
      tolerance_(tolerance),
      drifts_{{0, 0}, {survey.target_steps, final_drift}} {}

double Replayer::drift_at(int64_t step) {
  if (drifts_.contains(step)) return drifts_.at(step);
  try {
    return drifts_[step] = drift_from(target_at(step));
  } catch (const LimitError&) {
    snapshots_.clear();
    Machine machine = target_at(step);
    snapshots_.clear();
    return drifts_[step] = drift_from(std::move(machine));
  }
}

double Replayer::drift_from(Machine machine) const {
  Side side = experiment_->reference;
  side.most_iterations = experiment_->target.most_iterations;
  if (!experiment_->finish(machine, side, stage)) return infinite_drift;
  return relative_drift(judge_outputs(*experiment_, *survey_, survey_->reference, machine),
                        tolerance_);
}

Machine Replayer::target_at(int64_t step) {
  Snapshot now{0, Machine(*experiment_->program)};
  for (const Snapshot& snapshot : snapshots_) {
    if (snapshot.step > now.step && snapshot.step <= step) now = snapshot;
  }
  const auto keep = [&] {
    if (snapshots_.size() == most_snapshots) snapshots_.pop_front();
    snapshots_.push_back(now);
  };
  while (now.step < step && !now.machine.done()) {
    experiment_->show(stage, now.machine);
    now.machine.advance(experiment_->target);
    // The step before is often asked for next.
    if (++now.step >= step - 1) keep();
  }
  return now.machine;
}

}  // namespace opdiff
