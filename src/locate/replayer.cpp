#include "locate/replayer.h"

#include "compare/judge.h"

namespace opdiff {
namespace {

// Each holds every tensor that is live at its step.
constexpr size_t most_snapshots = 4;
constexpr std::string_view stage = "Searching";

}  // namespace

Replayer::Replayer(const RunContext& context, const FirstPass& first_pass, double final_drift,
                   double tolerance)
    : context_(&context),
      first_pass_(&first_pass),
      tolerance_(tolerance),
      drifts_{{0, 0}, {first_pass.target_steps, final_drift}} {}

double Replayer::drift_at(int64_t step) {
  if (drifts_.contains(step)) return drifts_.at(step);
  try {
    return drifts_[step] = drift_from(target_at(step));
  } catch (const LimitError&) {
    snapshots_.clear();
    Interpreter interpreter = target_at(step);
    snapshots_.clear();
    return drifts_[step] = drift_from(std::move(interpreter));
  }
}

double Replayer::drift_from(Interpreter interpreter) const {
  ExecutionMode mode = context_->reference;
  mode.most_iterations = context_->target.most_iterations;
  if (!context_->finish(interpreter, mode, stage)) return infinite_drift;
  return relative_drift(judge_outputs(*context_, *first_pass_, first_pass_->reference, interpreter),
                        tolerance_);
}

Interpreter Replayer::target_at(int64_t step) {
  Snapshot now{0, Interpreter(*context_->program)};
  for (const Snapshot& snapshot : snapshots_) {
    if (snapshot.step > now.step && snapshot.step <= step) now = snapshot;
  }
  const auto keep = [&] {
    if (snapshots_.size() == most_snapshots) snapshots_.pop_front();
    snapshots_.push_back(now);
  };
  while (now.step < step && !now.interpreter.done()) {
    context_->show(stage, now.interpreter);
    now.interpreter.advance(context_->target);
    // The step before is often asked for next.
    if (++now.step >= step - 1) keep();
  }
  return now.interpreter;
}

}  // namespace opdiff
