#include "locate/replayer.h"

#include "compare/judge.h"

namespace opdiff {
namespace {

// Each holds every tensor that is live at its step.
constexpr size_t most_snapshots = 4;
// What they may hold together, unless there is only one.
constexpr int64_t snapshot_budget = int64_t{64} << 20;

}  // namespace

Replayer::Replayer(const RunContext& context, const FirstPass& first_pass, double final_drift,
                   double tolerance)
    : DriftCurve(first_pass.target_steps, final_drift, tolerance),
      context_(&context),
      first_pass_(&first_pass) {}

double Replayer::measure(int64_t step) {
  StageTimer replay(*context_->monitor, Stage::replay, step);
  try {
    return replay.note_drift(drift_from(target_at(step)));
  } catch (const LimitError&) {
    snapshots_.clear();
    Interpreter interpreter = target_at(step);
    snapshots_.clear();
    return replay.note_drift(drift_from(std::move(interpreter)));
  }
}

double Replayer::drift_from(Interpreter interpreter) const {
  ExecutionMode mode = context_->reference;
  mode.most_iterations = context_->target.most_iterations;
  if (!context_->finish(interpreter, mode)) return infinite_drift;
  return relative_drift(judge_outputs(*context_, *first_pass_, first_pass_->reference, interpreter),
                        tolerance());
}

void Replayer::keep(const Snapshot& snapshot) {
  const int64_t bytes = snapshot.interpreter.bytes_held();
  // Near the limit, it is better to run the target again than to spill.
  if (bytes > context_->reference.backend->room() / 2) return;
  const auto fits = [&] {
    int64_t total = bytes;
    for (const Snapshot& kept : snapshots_) total += kept.interpreter.bytes_held();
    return total <= snapshot_budget && snapshots_.size() < most_snapshots;
  };
  while (!snapshots_.empty() && !fits()) {
    // That one leads to this one by a single step.
    if (snapshots_.size() == 1 && snapshots_.front().step + 1 == snapshot.step) return;
    snapshots_.pop_front();
  }
  snapshots_.push_back(snapshot);
}

Interpreter Replayer::target_at(int64_t step) {
  Snapshot now{0, Interpreter(*context_->program)};
  for (const Snapshot& snapshot : snapshots_) {
    if (snapshot.step > now.step && snapshot.step <= step) now = snapshot;
  }
  const int64_t start = now.step;
  const auto has_arrived = [&] {
    // The step before is often asked for next.
    if (now.step > start && now.step >= step - 1) keep(now);
    return now.step >= step;
  };
  require_sound(drive(*context_->monitor, now.interpreter, context_->target,
                      {.until = has_arrived, .visit = [&](const OpResult&) { ++now.step; }}));
  return now.interpreter;
}

}  // namespace opdiff
