#include "explain/diagnose.h"

#include <algorithm>
#include <cfloat>
#include <map>

#include "compare/clamps.h"
#include "compare/coverage.h"
#include "compare/judge.h"
#include "compare/lineage.h"
#include "compare/measures/headroom.h"
#include "compare/measures/logits.h"
#include "compare/near_ties.h"
#include "compare/quantiser_flips.h"
#include "explain/clamped_constants.h"
#include "explain/cure.h"
#include "explain/loss_scale.h"
#include "explain/padding.h"
#include "explain/saturated_pairs.h"
#include "explain/spread_rounding.h"
#include "explain/weak_kernels.h"
#include "kernel_check/recording_check.h"
#include "locate/conversion_fault.h"
#include "locate/likeliest.h"
#include "locate/nan_origin.h"
#include "locate/recorded_fault.h"
#include "locate/replayer.h"
#include "locate/search.h"
#include "observe/tolerance.h"

namespace opdiff {
namespace {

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

void borrow_closeups(const std::vector<Event>& events, CulpritSite& site) {
  Culprit& culprit = site.culprit;
  const auto same = std::ranges::find_if(events, [&](const Event& event) {
    return event.node == site.node && event.finding.cause == culprit.cause &&
           event.finding.iterations == culprit.iterations;
  });
  if (culprit.closeups.empty() && same != events.end()) culprit.closeups = same->finding.closeups;
}

double tolerance_of_worst(const RunContext& context, const std::vector<OutputReport>& outputs) {
  const auto worst = std::ranges::max_element(outputs, {}, [](const OutputReport& output) {
    return std::pair(output.tensor.drift / std::max(output.tolerance, DBL_MIN), -output.tolerance);
  });
  return worst == outputs.end() ? context.tolerance : worst->tolerance;
}

// The steps between which the culprit is known to lie.
using Bracket = std::pair<int64_t, int64_t>;

CulpritSite find_culprit(const RunContext& context, FirstPass& first_pass, RunReport& result,
                         Bracket& bracket) {
  const double tolerance = tolerance_of_worst(context, result.outputs);
  const double drift =
      first_pass.failure ? infinite_drift : relative_drift(result.outputs, tolerance);
  std::optional<CulpritSite> drifting = first_pass.wrong_result;
  if (drift > tolerance) {
    Replayer replayer(context, first_pass, drift, tolerance);
    int64_t step = 0;
    try {
      step = find_culprit_step(replayer, first_pass.events, first_pass.first_drifting_step);
    } catch (...) {
      bracket = bracket_of_crossing(replayer);
      throw;
    }
    bracket = {step, step + 1};
    if (!drifting || step < first_pass.wrong_step)
      drifting = explain_step(context, first_pass, replayer, step);
  }
  const bool invalid = std::ranges::any_of(result.outputs, &OutputReport::is_invalid);
  if (drifting && !invalid) return *drifting;
  CulpritSite origin = find_nan_origin(context, first_pass);
  if (!drifting || origin.position <= drifting->position) return origin;
  result.notes.emplace_back(fact::ReferenceNan{origin.culprit.op, origin.culprit.evidence});
  return *drifting;
}

// Whether the converted graph leaves its original even in FP64, and does so first. `own` is its run
// on the reference.
std::optional<CulpritSite> find_conversion_fault(const RunContext& context, FirstPass& first_pass,
                                                 const Original& original, Interpreter own,
                                                 RunReport& result) {
  const double tolerance = tolerance_of_worst(context, result.outputs);
  if (relative_drift(result.outputs, tolerance) <= tolerance) return std::nullopt;
  const double departure =
      relative_drift(judge_outputs(context, first_pass, first_pass.reference, own), tolerance);
  RunReport alone{.outputs = judge_outputs(context, first_pass, own, first_pass.target)};
  const double own_drift = relative_drift(alone.outputs, tolerance);
  // Near ties flip, so two runs of a quantised file differ by about as much as it loses.
  const bool is_noise = has_quantisers(*context.program) && own_drift < 2 * departure;
  if (departure <= std::min(tolerance, own_drift) && !is_noise) return std::nullopt;
  CulpritSite site = locate_conversion_fault(context, first_pass, original, departure, tolerance);
  const bool fails_alone = first_pass.wrong_result || first_pass.failure ||
                           (own_drift > tolerance && !is_noise &&
                            std::ranges::none_of(alone.outputs, &OutputReport::is_invalid));
  if (!fails_alone) return site;
  FirstPass by_itself = first_pass;
  by_itself.reference = std::move(own);
  Bracket bracket;
  CulpritSite other = find_culprit(context, by_itself, alone, bracket);
  first_pass.events = std::move(by_itself.events);
  if (other.position < site.position) std::swap(site, other);
  result.notes.emplace_back(
      fact::SecondFault{other.culprit.op, other.culprit.cause, other.culprit.evidence});
  return site;
}

size_t place_of(const Program& program, const FirstPass& first_pass, NodeId id) {
  const auto found = std::ranges::find(program.nodes(), id);
  if (found == program.nodes().end()) return 0;
  return std::count_if(program.nodes().begin(), found + 1, [&](NodeId earlier) {
    return first_pass.fates[earlier] == Fate::ran && !program.graph().nodes[earlier].implied;
  });
}

// Findings that no replay has cleared may be harmful.
void mark_unassessed(std::vector<Event>& events, int64_t sound) {
  for (Event& event : events) {
    if (event.step >= sound && event.finding.effect == Effect::harmless)
      event.finding.effect = Effect::unknown;
  }
}

CulpritSite search(const RunContext& context, FirstPass& first_pass, const Original* original,
                   const Interpreter& own, RunReport& result) {
  std::optional<CulpritSite> site;
  Bracket bracket{0, first_pass.target_steps};
  context.monitor->attempt(Stage::search, [&] {
    if (original != nullptr)
      site = find_conversion_fault(context, first_pass, *original, own, result);
    if (!site) site = find_culprit(context, first_pass, result, bracket);
  });
  if (site) return *site;
  mark_unassessed(first_pass.events, bracket.first);
  return likeliest_culprit(context, first_pass, bracket.first, bracket.second);
}

// Whether nothing is wrong but the top-1 or the KL of logits.
bool only_breaks_limits(const FirstPass& first_pass, const std::vector<OutputReport>& outputs) {
  return !first_pass.wrong_result && !first_pass.failure &&
         std::ranges::all_of(outputs, [](const OutputReport& output) {
           return output.tensor.drift <= output.tolerance && !output.is_invalid();
         });
}

// Their drift is allowed, so the culprit is the op at which it passes half its final value.
CulpritSite search_by_logits(RunContext context, FirstPass& first_pass, const Original* original,
                             const Interpreter& own, RunReport& result) {
  double drift = 0;
  for (const OutputReport& output : result.outputs) {
    if (!output.is_sound()) drift = std::max(drift, output.tensor.drift);
  }
  if (drift == 0) return likeliest_culprit(context, first_pass, 0, first_pass.target_steps);
  context.logit_tolerance = drift / 2;
  auto outputs = judge_outputs(context, first_pass, first_pass.reference, first_pass.target);
  std::swap(outputs, result.outputs);
  CulpritSite site = search(context, first_pass, original, own, result);
  result.outputs = std::move(outputs);
  return site;
}

// Drops the culprit if it stands only for ordinary rounding, which no other loss scale would cure.
void weigh_gradients(const RunContext& context, FirstPass& first_pass,
                     std::optional<CulpritSite>& site, RunReport& result) {
  bool is_ordinary = !site;
  context.monitor->attempt(Stage::explaining, [&] {
    if (site) is_ordinary = is_spread_rounding(context, first_pass, *site, result.outputs);
  });
  result.loss_scale = study_loss_scale(context, first_pass, result.outputs, is_ordinary);
  if (!site || !is_ordinary || cure_by_loss_scale(*result.loss_scale, context.graph().framework))
    return;
  site.reset();
  for (Event& event : first_pass.events) event.finding.effect = Effect::harmless;
  allow_spread_rounding(result);
}

void name_culprit(const RunContext& context, const FirstPass& first_pass, CulpritSite& site,
                  RunReport& result) {
  site.culprit.path = Lineage(context, first_pass).path_from(site, result.outputs);
  site.culprit.place =
      place_of(*context.program, first_pass, site.named == no_node ? site.node : site.named);
  result.verdict = Verdict::diverged;
  result.culprit = site.culprit;
}

void report_culprit(const RunContext& context, FirstPass& first_pass, const Recording* recording,
                    const Settings& settings, CulpritSite& site, RunReport& result) {
  context.monitor->attempt(Stage::culprit_tensors, [&] {
    if (recording != nullptr && !site.is_in_file)
      refine_recorded_culprit(context, first_pass, *recording, site, result);
    borrow_closeups(first_pass.events, site);
    collect_culprit_tensors(context, recording, site);
  });
  name_culprit(context, first_pass, site, result);
  if (result.loss_scale && !site.is_in_file)
    result.cure = cure_by_loss_scale(*result.loss_scale, context.graph().framework);
  context.monitor->attempt(Stage::cures, [&] {
    if (recording != nullptr && !site.is_in_file && site.node != no_node) {
      if (const auto step = recognise_saturated_pairs(context, site)) result.cure = {*step};
      name_culprit(context, first_pass, site, result);
    }
    if (!result.cure) result.cure = cure_by_masking(context, first_pass, result.outputs);
    // The cures of a recipe are tried on all samples at once.
    if (!result.cure && settings.seeks_cure &&
        !std::holds_alternative<fact::QuantisationLoss>(site.culprit.evidence))
      result.cure = find_cure(context, first_pass, site, settings.policy, settings.tolerance);
  });
  context.monitor->attempt(Stage::cures, [&] {
    if (!settings.seeks_cure || !settings.policy.precision) return;
    if (const auto cure = try_clamped_constants(context, first_pass, worst_drift(result.outputs)))
      result.notes.emplace_back(*cure);
  });
  if (first_pass.failure && !std::holds_alternative<fact::OpFailure>(site.culprit.evidence))
    result.notes.emplace_back(fact::LaterFailure{*first_pass.failure});
}

void blame_own_sums(const RunContext& context, std::optional<RecordingCheck>& check,
                    FirstPass& first_pass, std::optional<CulpritSite>& site) {
  if (!site || site->node == no_node || !is_of_precision(site->culprit.cause)) return;
  if (!check) {
    const std::optional<fact::Warning>& warning = first_pass.kernels[site->node].warning;
    const auto* excused = warning ? std::get_if<fact::Evidence>(&*warning) : nullptr;
    if (excused == nullptr) return;
    site->culprit.cause = Cause::wrong_result;
    site->culprit.evidence = *excused;
    site->culprit.amplifier.reset();
    return;
  }
  const Graph& graph = context.graph();
  // Where the drift builds up slowly, the op at which it passes the tolerance is a matter of
  // chance.
  const auto convicts_earlier = [&](const auto& entry) {
    return entry.first < site->node &&
           graph.nodes[entry.first].inner_rounding == InnerRounding::none &&
           convict_for_own_sums(graph, entry.first, *check);
  };
  const bool builds_up = !site->culprit.dominates && site->culprit.cause == Cause::rounding;
  if (!(builds_up && std::ranges::any_of(check->checks, convicts_earlier)) &&
      !convict_for_own_sums(graph, site->node, *check))
    return;
  RunContext quiet = context;
  quiet.taps = {};
  FirstPass again = run_first_pass(quiet);
  if (!again.is_whole || !again.wrong_result) return;
  site = again.wrong_result;
  first_pass = std::move(again);
}

void measure_margins(const RunContext& context, FirstPass& first_pass, const Settings& settings,
                     RunReport& result) {
  if (!settings.seeks_headroom) return;
  context.monitor->attempt(Stage::judging, [&] {
    score_logits(context, logits_among(*context.program, settings.logits), first_pass.reference,
                 first_pass.target, result.outputs);
    measure_headroom(context, first_pass, result);
  });
}

void warn_of_weak_kernel(const RunContext& context, const FirstPass& first_pass,
                         RunReport& result) {
  context.monitor->attempt(Stage::explaining, [&] {
    if (const auto weak = find_weak_kernel(context, first_pass)) result.notes.emplace_back(*weak);
  });
}

// The outputs could not be judged. An op outside its bound is a divergence all the same.
Diagnosis cut_short(const RunContext& context, FirstPass& first_pass, RunReport result) {
  result.outputs.clear();
  result.obstacle = context.monitor->take_interruptions().back().obstacle;
  mark_unassessed(first_pass.events, 0);
  result.findings = merge_events(first_pass.events);
  if (first_pass.wrong_result) {
    name_culprit(context, first_pass, *first_pass.wrong_result, result);
    result.notes.emplace_back(fact::Interruption{Stage::first_pass, *result.obstacle});
  }
  return {std::move(result), {}, first_pass.wrong_result};
}

std::map<ValueId, Array> outputs_of(const RunContext& context, const Interpreter& reference) {
  Backend& backend = *context.reference.backend;
  std::map<ValueId, Array> outputs;
  for (const ValueId id : context.program->outputs()) {
    const Value& value = context.graph().values[id];
    const Tensor tensor = reference.value(id, backend);
    if (!tensor) continue;
    const DType type = is_float(value.dtype) ? DType::f64 : value.dtype;
    const auto on_host = [&](const Tensor& x) { return convert_array(x.download(), type); };
    outputs[id] = on_host(tensor);
    if (!value.is_sequence || !tensor.list()) continue;
    std::vector<Array> items;
    for (const auto& item : tensor.list()->items.all()) items.push_back(on_host(*item));
    outputs[id] = make_sequence(type, std::move(items));
  }
  return outputs;
}

}  // namespace

FirstPass first_pass_around_obstacles(Program& program, const RunContext& context) {
  while (true) {
    try {
      return run_first_pass(context);
    } catch (const BlockedOp& blocked) {
      program.abandon(blocked.node, blocked.why);
    }
  }
}

RunContext context_of(const Program& program, const Plan& plan, const Backends& backends,
                      const Settings& settings) {
  const Format narrowest = narrowest_format(program, plan);
  // An original is the user's word on what the model means.
  const bool lifts_guards = narrowest == Format::fp16 && settings.original == nullptr;
  return {&program,
          {backends.reference, nullptr, settings.most_iterations, nullptr, lifts_guards},
          {backends.target, &plan, settings.most_iterations},
          backends.threads,
          settings.tolerance.value_or(
              settings.quantised_tolerance.value_or(default_tolerance(narrowest))),
          settings.monitor,
          backends.bounds,
          settings.repeats,
          settings.tolerance ? 1 : default_gradient_allowance,
          backends.emulation,
          nullptr,
          settings.taps,
          false,
          // Only limits are worth scoring them in every trial.
          settings.logit_limits.any() ? logits_among(program, settings.logits) : ValueIds(),
          settings.logit_limits};
}

Diagnosis diagnose(Program program, const Recording* recording, const Backends& backends,
                   const Settings& settings) {
  settings.monitor->take_interruptions();
  if (recording != nullptr) adopt_what_cannot_run(program, *recording);
  pin_rankings(program);
  const Plan plan = make_plan(program, settings.policy);
  const Format narrowest = narrowest_format(program, plan);
  RunContext context = context_of(program, plan, backends, settings);
  std::optional<OriginalFollower> follower;
  if (settings.original != nullptr) {
    context.taps.every_result =
        [&, &original = follower.emplace(context, *settings.original)](const Observation& seen) {
          const Observation paired = original.follow(seen);
          if (settings.taps.every_result) settings.taps.every_result(paired);
        };
  }
  std::optional<RecordingCheck> recording_check;
  if (recording != nullptr) {
    recording_check = check_recording(context, *recording);
    context.recording_check = &*recording_check;
    context.target.recording = &recording_check->usable;
  }
  context.tries_real_kernels =
      recording == nullptr && !settings.policy.kernels && settings.seeks_cure;
  FirstPass first_pass = first_pass_around_obstacles(program, context);
  context.tries_real_kernels = false;
  context.target.most_iterations = runaway_limit(first_pass.longest_loop);

  RunReport result;
  result.target.precision = settings.policy.precision;
  result.target.narrowest = narrowest;
  result.target.accumulator =
      narrowest == Format::fp16 ? settings.policy.accumulator : Format::fp32;
  const Interpreter own = first_pass.reference;
  const bool is_judged = first_pass.is_whole && context.monitor->attempt(Stage::judging, [&] {
    if (follower) result.conversion = {.paired = follower->amend(first_pass)};
    result.outputs = judge_outputs(context, first_pass, first_pass.reference, first_pass.target);
  });
  report_coverage(context, first_pass, result);
  if (!is_judged || (!follower && !forgive_quantiser_flips(context, first_pass, result)))
    return cut_short(context, first_pass, std::move(result));
  result.verdict = result.obstacle ? Verdict::incomplete : Verdict::agree;
  std::optional<CulpritSite> site;
  if (first_pass.wrong_result || first_pass.failure ||
      !std::ranges::all_of(result.outputs, &OutputReport::is_sound)) {
    site = only_breaks_limits(first_pass, result.outputs)
               ? search_by_logits(context, first_pass, settings.original, own, result)
               : search(context, first_pass, settings.original, own, result);
  }
  if (program.has_gradients()) weigh_gradients(context, first_pass, site, result);
  if (!follower) blame_own_sums(context, recording_check, first_pass, site);
  if (site) report_culprit(context, first_pass, recording, settings, *site, result);
  if (!site) warn_of_weak_kernel(context, first_pass, result);
  result.findings = merge_events(first_pass.events);
  measure_margins(context, first_pass, settings, result);
  if (const auto clamps = find_clamps(context, first_pass)) result.notes.emplace_back(*clamps);
  for (fact::Interruption& interruption : context.monitor->take_interruptions())
    result.notes.emplace_back(std::move(interruption));
  return {std::move(result), outputs_of(context, first_pass.reference), site};
}

}  // namespace opdiff
