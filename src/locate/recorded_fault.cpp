#include "locate/recorded_fault.h"

#include <algorithm>

#include "compare/judge.h"
#include "compare/quantiser_flips.h"
#include "kernel_check/error_pattern.h"
#include "kernel_check/recording_check.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

// Another order of operations, or rounding at other places, changes a drift by much less.
constexpr double beyond_emulation = 20;

// Two interpreters have gone on from the recorded tensors before the span.
struct SpanResults {
  Array exact;
  Array emulated;
  bool quantises;
};

std::optional<SpanResults> run_span_twice(const RunContext& context, ValueId output) {
  const Program span = context.program->span({output}, context.recording_check->usable);
  const auto result_on = [&](const ExecutionMode& mode) {
    Interpreter interpreter(span);
    return context.finish(interpreter, mode) ? interpreter.value(output, *mode.backend) : Tensor();
  };
  const Tensor exact = result_on(context.reference);
  const Tensor emulated =
      result_on({context.emulation, context.target.plan, context.target.most_iterations});
  if (!exact || !emulated) return std::nullopt;
  return SpanResults{exact.download(), emulated.download(), has_quantisers(span)};
}

// Where the bound is too wide to tell, the emulation shows what rounding alone would do.
void hold_to_emulation(const RunContext& context, const FirstPass& first_pass, ValueId output,
                       Culprit& culprit) {
  const std::optional<SpanResults> results = run_span_twice(context, output);
  if (!results) return;
  const Array got = convert_array(context.recording_check->usable.at(output), DType::f64);
  const auto drift_of = [&](const Array& x) {
    Backend& backend = *context.reference.backend;
    return judge_output(context, first_pass, output, {backend, results->exact}, {backend, x})
        .tensor.drift;
  };
  const double emulated_drift = drift_of(results->emulated);
  const double recorded_drift = drift_of(got);
  const Format format = narrowest_format(*context.program, *context.target.plan);
  if (std::isinf(emulated_drift) && !std::isfinite(recorded_drift) &&
      culprit.cause != Cause::overflow) {
    culprit.cause = Cause::overflow;
    culprit.evidence = fact::EmulationOverflows();
  }
  // A quantised span's emulation drifts by its flips, which the verdict has allowed for already.
  const bool only_flips = format >= Format::fp32 && results->quantises;
  const double factor = only_flips ? 1 : beyond_emulation;
  if (!(recorded_drift > factor * std::max(emulated_drift, traits(format).unit_roundoff()))) return;
  // A runtime can overflow where the emulation does not, as in an FP16 accumulator.
  if (culprit.cause == Cause::overflow && format == Format::fp16 && std::isinf(recorded_drift))
    return;
  const double reach = context.tolerance * summarise(*context.threads, results->exact).magnitude();
  const Array radii =
      generate_array(DType::f64, results->exact.shape, [&](int64_t) { return reach; });
  const std::optional<fact::Permutation> permutation =
      find_permutation({got, results->exact, radii});
  culprit.cause = permutation ? Cause::layout : Cause::wrong_result;
  culprit.evidence = fact::BeyondEmulation{recorded_drift, emulated_drift};
  if (permutation) culprit.evidence = *permutation;
}

void explain_unjudged(const RunContext& context, const FirstPass& first_pass, CulpritSite& site) {
  const RecordingCheck& recording_check = *context.recording_check;
  Culprit& culprit = site.culprit;
  const auto check = recording_check.checks.find(site.node);
  const std::optional<fact::Evidence> violation =
      check == recording_check.checks.end() ? std::nullopt : check->second.violation;
  if (violation) {
    culprit.cause = check->second.cause;
    culprit.evidence = *violation;
    culprit.closeups = check->second.closeups;
  } else if (context.graph().framework != Framework::pytorch || context.graph().is_compiled) {
    // A single op on a tape is inside its bound, however wide, and another order of sums is no
    // fault.
    for (const ValueId output : context.node(site.node).outputs) {
      if (!recording_check.usable.contains(output) || !context.graph().holds_floats(output))
        continue;
      hold_to_emulation(context, first_pass, output, culprit);
      break;
    }
  }
  if (is_of_precision(culprit.cause)) return;
  culprit.amplifier.reset();
  site.amplifier = no_node;
}

// NaN that both sides took from the recording is the runtime's, not the model's.
void blame_adopted_nan(const RunContext& context, CulpritSite& site) {
  const std::optional<ValueId> id = context.graph().find(site.culprit.op.name);
  if (!id || !context.recording_check->usable.contains(*id)) return;
  site.node = context.graph().values[*id].producer;
  site.culprit.op = context.op_name(site.node);
  site.culprit.cause = Cause::wrong_result;
  if (auto* values = std::get_if<fact::NanValues>(&site.culprit.evidence))
    values->is_only_recorded = true;
}

bool reads_only_given(const RunContext& context, NodeId id) {
  const ValueIds reads = reads_of(context.graph(), context.node(id));
  const auto is_fed = [&](ValueId read) { return context.program->feeds().contains(read); };
  const auto is_given = [&](ValueId read) { return context.program->given(read) != nullptr; };
  return std::ranges::any_of(reads, is_fed) && std::ranges::all_of(reads, is_given);
}

bool computes(const RunContext& context, NodeId id) {
  const Node& node = context.node(id);
  const auto holds_floats = [&](ValueId value) { return context.graph().holds_floats(value); };
  using enum OpKind;
  return !node.implied && node.role != Role::move &&
         !node.is_one_of({cast, cast_like, shape, size, rank}) &&
         std::ranges::any_of(node.inputs, holds_floats);
}

// A Squeeze at the end of a span only hands on what an op before it got wrong.
void name_computing_op(const RunContext& context, const std::vector<NodeId>& span,
                       std::vector<Event>& events, CulpritSite& site) {
  const auto last =
      std::find_if(span.rbegin(), span.rend(), [&](NodeId id) { return computes(context, id); });
  // An overflow in a Cast is the Cast's own.
  const bool is_own =
      site.culprit.cause == Cause::overflow || site.culprit.cause == Cause::underflow;
  if (last == span.rend() || *last == site.node ||
      (is_own && context.node(site.node).kind == OpKind::cast))
    return;
  site.named = *last;
  site.culprit.op = context.op_name(*last);
  site.culprit.signature.reset();
  for (Event& event : events) {
    if (event.node == site.node && event.finding.cause == site.culprit.cause)
      event.finding.op = site.culprit.op;
  }
}

}  // namespace

void refine_recorded_culprit(const RunContext& context, FirstPass& first_pass,
                             const Recording& recording, CulpritSite& site, RunReport& result) {
  Culprit& culprit = site.culprit;
  if (site.node == no_node) return blame_adopted_nan(context, site);
  if (culprit.cause == Cause::invalid) return;
  if (is_of_precision(culprit.cause) && context.recording_check->not_judged[site.node] &&
      !first_pass.failure)
    explain_unjudged(context, first_pass, site);
  const std::vector<NodeId> span = span_of(*context.program, recording, site.node);
  for (const NodeId id : span) {
    if (!context.node(id).implied) culprit.span.push_back(context.node(id).name);
  }
  if (culprit.span.size() < 2) culprit.span.clear();
  name_computing_op(context, span, first_pass.events, site);
  const auto check = context.recording_check->checks.find(site.node);
  const auto is_first = [&](NodeId id) { return reads_only_given(context, id); };
  if (check != context.recording_check->checks.end() && check->second.unrelated &&
      std::ranges::any_of(span, is_first)) {
    result.notes.emplace_back(fact::CulpritReadsInputs());
  }
}

}  // namespace opdiff
