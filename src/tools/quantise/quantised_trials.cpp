#include "tools/quantise/quantised_trials.h"

#include <numeric>

#include "compare/judge.h"
#include "compare/measures/logits.h"
#include "compare/near_ties.h"
#include "observe/tolerance.h"

namespace opdiff {

QuantisedTrials::QuantisedTrials(const std::vector<Program>& samples, const Subject& subject,
                                 const Backends& backends, const Settings& settings)
    : subject_(&subject), float_plan_(subject.only({})) {
  for (const Program& program : samples) {
    Baseline& sample = samples_.emplace_back(Baseline{program});
    pin_rankings(sample.program);
    sample.context = context_of(sample.program, float_plan_, backends, settings);
    sample.context.taps = {};
    sample.context.repeats = 1;
    sample.first_pass =
        std::make_unique<FirstPass>(first_pass_around_obstacles(sample.program, sample.context));
    if (!sample.first_pass->is_whole)
      throw Interrupted(settings.monitor->take_interruptions().back());
    sample.context.target.most_iterations = runaway_limit(sample.first_pass->longest_loop);
  }
  for (const Baseline& sample : samples_) add(floor_, sample, sample.first_pass->target);
}

void QuantisedTrials::add(TrialDrift& total, const Baseline& sample, const Interpreter& run) const {
  const FirstPass& first_pass = *sample.first_pass;
  const auto judged_with = [&](double tolerance) {
    RunContext context = sample.context;
    context.tolerance = tolerance;
    return judge_outputs(context, first_pass, first_pass.reference, run);
  };
  const std::vector<OutputReport> outputs = judged_with(sample.context.tolerance);
  double drift = run.done() ? relative_drift(outputs, sample.context.tolerance) : infinite_drift;
  total.worst = std::max(total.worst, drift);
  for (const OutputReport& output : outputs) {
    if (output.logits)
      total.logits[output.tensor.name] = pooled(total.logits[output.tensor.name], *output.logits);
  }
  if (run.done() &&
      std::ranges::any_of(outputs, [](const OutputReport& x) { return !x.exemptions.empty(); })) {
    const double strict = default_tolerance(Format::fp32);
    drift = relative_drift(judged_with(strict), strict);
  }
  total.typical = std::hypot(total.typical, drift / std::sqrt(static_cast<double>(samples())));
}

EvidenceByOp QuantisedTrials::examine() const {
  EvidenceByOp evidence;
  for (const Baseline& sample : samples_) {
    const RunContext& context = sample.context;
    Interpreter interpreter(sample.program);
    const auto look = [&](const OpResult& step) {
      if (!step.skipped && interpreter.phase() == Interpreter::Phase::compute)
        subject_->examine(context, interpreter, evidence);
    };
    drive(*context.monitor, interpreter, context.target, {.visit = look});
  }
  return evidence;
}

std::vector<TrialDrift> QuantisedTrials::measure(const std::vector<Plan>& plans) {
  StageTimer timer(*context().monitor, Stage::ranking_trial);
  count_ += std::ssize(plans);
  std::vector<TrialDrift> drifts(plans.size());
  for (const Baseline& sample : samples_) {
    const RunContext& context = sample.context;
    std::vector<size_t> waiting(plans.size());
    std::iota(waiting.begin(), waiting.end(), 0);
    Interpreter shared(sample.program);
    const auto branches_here = [&](size_t at) {
      if (!plans[at][shared.next()].quantised) return false;
      Interpreter own = shared;
      ExecutionMode mode = context.target;
      mode.plan = &plans[at];
      context.finish(own, mode);
      add(drifts[at], sample, own);
      return true;
    };
    const auto all_have_run = [&] {
      std::erase_if(waiting, branches_here);
      return waiting.empty();
    };
    drive(*context.monitor, shared, context.target, {.until = all_have_run});
    for (const size_t at : waiting) add(drifts[at], sample, sample.first_pass->target);
  }
  if (plans.size() == 1) timer.note_drift(drifts[0].worst);
  return drifts;
}

}  // namespace opdiff
