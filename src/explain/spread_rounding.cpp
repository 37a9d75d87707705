#include "explain/spread_rounding.h"

#include <algorithm>

#include "compare/judge.h"
#include "explain/amplifier.h"
#include "explain/cause.h"
#include "explain/cure.h"
#include "locate/search.h"
#include "observe/tolerance.h"

namespace opdiff {
namespace {

// Two sound runs flip other ReLUs, and their drifts differ by less than this factor.
constexpr double luck_of_flips = 4;

double gradient_tolerance(const RunContext& context) {
  return context.tolerance * context.gradient_allowance;
}

// The very first op's rounding may flip as much as all the others' do, so a rise in D proves
// nothing. An op dominates only if three quarters of the drift go when it and its neighbours are
// widened.
bool widening_helps(RunContext context, const FirstPass& first_pass, const CulpritSite& site,
                    double drift) {
  Plan plan = *context.target.plan;
  for (const NodeId id : ops_around_rounding(context, first_pass, site)) {
    if (plan[id].label) plan[id] = OpNumerics();
  }
  context.target.plan = &plan;
  context.target.backend = context.reference.backend;
  StageTimer timer(*context.monitor, Stage::cure_trial);
  Interpreter interpreter(*context.program);
  if (!context.finish(interpreter, context.target)) return true;
  return timer.note_drift(worst_drift(judge_outputs(context, first_pass, first_pass.reference,
                                                    interpreter))) < drift / luck_of_flips;
}

// In FP32 a single ReLU at its kink is enough, and over many steps of training one will be.
bool is_a_flip(const fact::RoundingError& error) {
  constexpr double jump = 1000;
  const std::optional<fact::Amplification>& later = error.amplification;
  return error.format == Format::fp32 &&
         (error.tipped ||
          (later && !later->subtracts && (later->factor == 0 || later->factor > jump)));
}

// A recording cannot be run again, so the emulation shows what rounding does to this model.
bool is_like_the_emulation(RunContext context, const std::vector<OutputReport>& recorded) {
  context.target = {context.emulation, context.target.plan, context.target.most_iterations};
  context.recording_check = nullptr;
  const auto emulated = outputs_of_ordinary_run(context);
  // Every kernel on a tape is inside its bound, so which ReLUs have flipped is only luck.
  const Graph& graph = context.graph();
  if (graph.framework == Framework::pytorch && !graph.is_compiled) return emulated.has_value();
  return emulated &&
         std::ranges::equal(recorded, *emulated, [](const auto& got, const auto& usual) {
           return got.is_sound() || got.tensor.drift <= luck_of_flips * usual.tensor.drift;
         });
}

}  // namespace

bool may_be_spread_rounding(const RunContext& context, const std::vector<OutputReport>& outputs) {
  const auto is_in_reach = [](const OutputReport& output) {
    return output.is_sound() || (output.is_gradient && !output.is_invalid() &&
                                 output.tensor.drift <= most_spread_rounding);
  };
  return context.gradient_allowance > 1 && !std::ranges::all_of(outputs, &OutputReport::is_sound) &&
         std::ranges::all_of(outputs, is_in_reach);
}

bool is_spread_rounding(const RunContext& context, const FirstPass& first_pass,
                        const CulpritSite& site, const std::vector<OutputReport>& outputs) {
  if (!may_be_spread_rounding(context, outputs) || first_pass.failure || first_pass.wrong_result ||
      site.is_in_file)
    return false;
  const auto* error = std::get_if<fact::RoundingError>(&site.culprit.evidence);
  if (error != nullptr && context.graph().framework == Framework::pytorch && is_a_flip(*error))
    return true;
  if (context.recording_check != nullptr) return is_like_the_emulation(context, outputs);
  if (error == nullptr || std::ranges::any_of(first_pass.events, [](const Event& event) {
        return event.finding.effect == Effect::harmful;
      }))
    return false;
  if (site.culprit.cause == Cause::rounding && !site.culprit.dominates) return true;
  // A marked cancellation is a fault of its own, even if every layer has one.
  if (error->amplification &&
      (error->amplification->factor >= mild_factor ||
       (error->amplification->subtracts && error->amplification->factor == 0)))
    return false;
  return !widening_helps(context, first_pass, site, worst_drift(outputs));
}

std::optional<std::vector<OutputReport>> outputs_of_ordinary_run(const RunContext& context) {
  RunContext quiet = context;
  quiet.taps = {};
  quiet.bounds = nullptr;
  quiet.repeats = 1;
  try {
    FirstPass first_pass = run_first_pass(quiet);
    if (!first_pass.is_whole || first_pass.failure) return std::nullopt;
    auto outputs = judge_outputs(quiet, first_pass, first_pass.reference, first_pass.target);
    if (std::ranges::all_of(outputs, &OutputReport::is_sound)) return outputs;
    if (!may_be_spread_rounding(quiet, outputs)) return std::nullopt;
    const double tolerance = gradient_tolerance(quiet);
    Replayer replayer(quiet, first_pass, relative_drift(outputs, tolerance), tolerance);
    const int64_t step =
        find_culprit_step(replayer, first_pass.events, first_pass.first_drifting_step);
    if (is_spread_rounding(quiet, first_pass, explain_step(quiet, first_pass, replayer, step),
                           outputs))
      return outputs;
  } catch (const BlockedOp&) {
    return std::nullopt;
  }
  return std::nullopt;
}

void allow_spread_rounding(RunReport& result) {
  fact::SpreadRounding note{0, 0, most_spread_rounding};
  for (OutputReport& output : result.outputs) {
    if (!output.is_gradient) continue;
    note.drift = std::max(note.drift, output.tensor.drift);
    note.usual_tolerance = std::exchange(output.tolerance, most_spread_rounding);
  }
  result.notes.emplace_back(note);
}

}  // namespace opdiff
