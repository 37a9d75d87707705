#include "verdict/diagnose.h"

#include <algorithm>
#include <cfloat>
#include <map>

#include "verdict/audit.h"
#include "verdict/clamps.h"
#include "verdict/conversion_blame.h"
#include "verdict/coverage.h"
#include "verdict/cure.h"
#include "verdict/judge.h"
#include "verdict/lineage.h"
#include "verdict/loss_scale.h"
#include "verdict/nan_origin.h"
#include "verdict/near_ties.h"
#include "verdict/padding.h"
#include "verdict/recorded_blame.h"
#include "verdict/search.h"
#include "verdict/step_flips.h"
#include "verdict/tolerance.h"

namespace opdiff {
namespace {

// Starting again, instead of going on, keeps every later replay in step with the survey.
Survey survey_around_obstacles(Program& program, const Experiment& experiment) {
  while (true) {
    try {
      return survey(experiment);
    } catch (const Obstacle& obstacle) {
      program.abandon(obstacle.node, obstacle.what());
    }
  }
}

// One for each op and cause: in a loop, the first iteration with the most telling effect.
std::vector<Finding> merge_events(const std::vector<Event>& events) {
  std::vector<Finding> findings;
  std::map<std::pair<NodeId, Cause>, size_t> places;
  for (const Event& event : events) {
    const auto [place, added] =
        places.try_emplace({event.node, event.finding.cause}, findings.size());
    if (added) findings.push_back(event.finding);
    Finding& known = findings[place->second];
    if (event.finding.effect <= known.effect) continue;
    // Only the first iteration has closeups, and they say which it was.
    std::vector<Closeup> closeups = std::move(known.closeups);
    known = event.finding;
    known.closeups = std::move(closeups);
  }
  return findings;
}

void borrow_closeups(const std::vector<Event>& events, Blame& blame) {
  Culprit& culprit = blame.culprit;
  const auto same = std::ranges::find_if(events, [&](const Event& event) {
    return event.node == blame.node && event.finding.cause == culprit.cause &&
           event.finding.iterations == culprit.iterations;
  });
  if (culprit.closeups.empty() && same != events.end()) culprit.closeups = same->finding.closeups;
}

double tolerance_of_worst(const Experiment& experiment, const std::vector<OutputReport>& outputs) {
  const auto worst = std::ranges::max_element(outputs, {}, [](const OutputReport& output) {
    return std::pair(output.tensor.drift / std::max(output.tolerance, DBL_MIN), -output.tolerance);
  });
  return worst == outputs.end() ? experiment.tolerance : worst->tolerance;
}

Blame find_blame(const Experiment& experiment, Survey& survey, Result& result) {
  const double tolerance = tolerance_of_worst(experiment, result.outputs);
  const double drift =
      survey.failure.empty() ? relative_drift(result.outputs, tolerance) : infinite_drift;
  std::optional<Blame> drifting = survey.wrong_result;
  if (drift > tolerance) {
    Replayer replayer(experiment, survey, drift, tolerance);
    const int64_t step = find_culprit_step(survey, replayer);
    if (!drifting || step < survey.wrong_step)
      drifting = explain_step(experiment, survey, replayer, step);
  }
  const bool invalid = std::ranges::any_of(result.outputs, &OutputReport::is_invalid);
  if (drifting && !invalid) return *drifting;
  Blame origin = find_nan_origin(experiment, survey);
  if (!drifting || origin.position <= drifting->position) return origin;
  result.notes.push_back(fmt::format("The reference has NaN too, from {} ({}) on: {}.",
                                     origin.culprit.op.name, origin.culprit.op.type,
                                     origin.culprit.summary));
  return *drifting;
}

// Whether the converted graph leaves its original even in FP64, and does so first. `own` is its run
// on the reference.
std::optional<Blame> find_conversion_blame(const Experiment& experiment, Survey& survey,
                                           const Original& original, Machine own, Result& result) {
  const double tolerance = tolerance_of_worst(experiment, result.outputs);
  if (relative_drift(result.outputs, tolerance) <= tolerance) return std::nullopt;
  const double departure =
      relative_drift(judge_outputs(experiment, survey, survey.reference, own), tolerance);
  Result alone{.outputs = judge_outputs(experiment, survey, own, survey.target)};
  const double own_drift = relative_drift(alone.outputs, tolerance);
  if (departure <= std::min(tolerance, own_drift)) return std::nullopt;
  Blame blame = blame_conversion(experiment, survey, original, departure, tolerance);
  const bool fails_alone =
      survey.wrong_result || !survey.failure.empty() ||
      (own_drift > tolerance && std::ranges::none_of(alone.outputs, &OutputReport::is_invalid));
  if (!fails_alone) return blame;
  std::swap(survey.reference, own);
  Blame other = find_blame(experiment, survey, alone);
  std::swap(survey.reference, own);
  if (other.position < blame.position) std::swap(blame, other);
  result.notes.push_back(fmt::format("There is a second fault, {} in {} ({}): {}.",
                                     name_of(other.culprit.cause), other.culprit.op.name,
                                     other.culprit.op.type, other.culprit.summary));
  return blame;
}

size_t place_of(const Program& program, const Survey& survey, NodeId id) {
  const auto found = std::ranges::find(program.nodes(), id);
  if (found == program.nodes().end()) return 0;
  return std::count_if(program.nodes().begin(), found + 1, [&](NodeId earlier) {
    return survey.fates[earlier] == Fate::ran && !program.graph().nodes[earlier].implied;
  });
}

void report_culprit(const Experiment& experiment, const Survey& survey, const Recording* recording,
                    const Settings& settings, Blame& blame, Result& result) {
  if (recording != nullptr && !blame.is_in_file)
    refine_recorded_blame(experiment, survey, *recording, blame, result);
  borrow_closeups(survey.events, blame);
  revisit_culprit(experiment, recording, blame, settings.onlookers);
  blame.culprit.path = Lineage(experiment, survey).path_from(blame, result.outputs);
  blame.culprit.place = place_of(*experiment.program, survey, blame.node);
  result.verdict = Verdict::diverged;
  result.culprit = blame.culprit;
  if (result.loss_scale && !blame.is_in_file) result.cure = cure_by_loss_scale(*result.loss_scale);
  if (!result.cure) result.cure = cure_by_masking(experiment, survey, result.outputs);
  if (!result.cure && settings.seeks_cure)
    result.cure = find_cure(experiment, survey, blame, settings.policy, settings.tolerance);
  if (!survey.failure.empty() && survey.failure != blame.culprit.summary) {
    result.notes.push_back(fmt::format("Later, {}.", survey.failure));
  }
}

std::map<ValueId, Array> outputs_of(const Experiment& experiment, const Machine& reference) {
  Backend& backend = *experiment.reference.backend;
  std::map<ValueId, Array> outputs;
  for (const ValueId id : experiment.program->outputs()) {
    const Value& value = experiment.graph().values[id];
    const Tensor tensor = reference.value(id, backend);
    if (!tensor) continue;
    const DType type = is_float(value.dtype) ? DType::f64 : value.dtype;
    const auto on_host = [&](const Tensor& x) { return convert_array(x.download(), type); };
    outputs[id] = on_host(tensor);
    if (!value.is_sequence || !tensor.list()) continue;
    std::vector<Array> items;
    for (const auto& item : tensor.list()->items) items.push_back(on_host(*item));
    outputs[id] = make_sequence(type, std::move(items));
  }
  return outputs;
}

}  // namespace

Experiment experiment_of(const Program& program, const Plan& plan, const Backends& backends,
                         const Settings& settings) {
  return {&program,
          {backends.reference, nullptr, settings.most_iterations},
          {backends.target, &plan, settings.most_iterations},
          backends.threads,
          settings.tolerance.value_or(default_tolerance(narrowest_format(program, plan))),
          settings.progress,
          backends.bounds,
          settings.repeats,
          settings.tolerance ? 1 : default_gradient_allowance,
          backends.emulation,
          nullptr,
          settings.observer,
          settings.breakpoints};
}

Diagnosis diagnose(Program program, const Recording* recording, const Backends& backends,
                   const Settings& settings) {
  if (recording != nullptr) adopt_what_cannot_run(program, *recording);
  pin_rankings(program);
  const Plan plan = make_plan(program, settings.policy);
  const Format narrowest = narrowest_format(program, plan);
  Experiment experiment = experiment_of(program, plan, backends, settings);
  std::optional<OriginalFollower> follower;
  if (settings.original != nullptr) {
    experiment.observer =
        [&, &original = follower.emplace(experiment, *settings.original)](const Observation& seen) {
          const Observation paired = original.follow(seen);
          if (settings.observer) settings.observer(paired);
        };
  }
  std::optional<Audit> audit;
  if (recording != nullptr) {
    audit = audit_recording(experiment, *recording);
    experiment.audit = &*audit;
    experiment.target.recording = &audit->usable;
  }
  Survey survey = survey_around_obstacles(program, experiment);
  experiment.target.most_iterations = runaway_limit(survey.longest_loop);

  Result result;
  result.target.precision = settings.policy.precision;
  result.target.narrowest = narrowest;
  result.target.accumulator =
      narrowest == Format::fp16 ? settings.policy.accumulator : Format::fp32;
  const Machine own = survey.reference;
  if (follower) result.conversion = {.paired = follower->amend(survey)};
  report_coverage(experiment, survey, result);
  result.outputs = judge_outputs(experiment, survey, survey.reference, survey.target);
  if (!follower) forgive_step_flips(experiment, survey, result);
  if (program.has_gradients())
    result.loss_scale = study_loss_scale(experiment, survey, result.outputs);
  result.verdict = result.obstacle.empty() ? Verdict::agree : Verdict::incomplete;
  std::optional<Blame> blame;
  if (survey.wrong_result || !survey.failure.empty() ||
      !std::ranges::all_of(result.outputs, &OutputReport::is_sound)) {
    if (follower)
      blame = find_conversion_blame(experiment, survey, *settings.original, own, result);
    if (!blame) blame = find_blame(experiment, survey, result);
    report_culprit(experiment, survey, recording, settings, *blame, result);
  }
  result.findings = merge_events(survey.events);
  if (narrowest == Format::fp16 && !follower) note_clamps(experiment, survey, result);
  return {std::move(result), outputs_of(experiment, survey.reference), blame};
}

}  // namespace opdiff
