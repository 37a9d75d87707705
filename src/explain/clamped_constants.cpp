#include "explain/clamped_constants.h"

#include <algorithm>

#include "compare/judge.h"
#include "compare/parts/assembly.h"

namespace opdiff {
namespace {

// Of onnxruntime.transformers, and of onnxconverter-common.
constexpr std::array limits_of_converters{65504.0, 1e4};

bool overflows_a_constant(const RunContext& context, const Event& event) {
  const auto* lost = std::get_if<fact::LostValues>(&event.finding.evidence);
  if (lost == nullptr || lost->format != Format::fp16 ||
      lost->fate != fact::LostValues::Fate::infinite)
    return false;
  const Node& node = context.node(event.node);
  return lost->role == fact::TensorRole::constant || node.kind == OpKind::fill ||
         (node.outputs[0] != no_value &&
          context.graph().values[origin_of(*context.program, node.outputs[0])].constant);
}

// None unless the run agrees.
std::optional<double> drift_with_limit(RunContext context, const FirstPass& first_pass,
                                       double limit) {
  Plan plan = *context.target.plan;
  for (OpNumerics& numerics : plan) numerics.largest_constant = limit;
  context.target.plan = &plan;
  StageTimer timer(*context.monitor, Stage::cure_trial);
  Interpreter interpreter(*context.program);
  if (!context.finish(interpreter, context.target)) return std::nullopt;
  const auto outputs = judge_outputs(context, first_pass, first_pass.reference, interpreter);
  const double drift = timer.note_drift(worst_drift(outputs));
  return std::ranges::all_of(outputs, &OutputReport::is_sound) ? std::optional(drift)
                                                               : std::nullopt;
}

}  // namespace

std::optional<fact::ClampingCures> try_clamped_constants(const RunContext& context,
                                                         const FirstPass& first_pass,
                                                         double unclamped_drift) {
  const auto is_cause = [&](const Event& event) { return overflows_a_constant(context, event); };
  if (context.recording_check != nullptr || first_pass.wrong_result ||
      std::ranges::none_of(first_pass.events, is_cause))
    return std::nullopt;
  const bool may_harm = std::ranges::any_of(first_pass.events, [&](const Event& event) {
    return is_cause(event) && event.finding.effect != Effect::harmless;
  });
  fact::ClampingCures cure;
  for (const double limit : limits_of_converters) {
    std::optional<double> drift = drift_with_limit(context, first_pass, limit);
    // Any change can take a drift that is barely over the tolerance under it, by luck.
    if (drift && !may_harm && 2 * *drift > unclamped_drift) drift.reset();
    (drift ? cure.curing : cure.failing).push_back(limit);
    cure.drift = std::max(cure.drift, drift.value_or(0));
  }
  return cure.curing.empty() ? std::nullopt : std::optional(std::move(cure));
}

}  // namespace opdiff
