#include "verdict/recorded_blame.h"

#include <algorithm>

#include "core/text.h"
#include "verdict/audit.h"
#include "verdict/pattern.h"
#include "verdict/statistics.h"

namespace opdiff {
namespace {

// Another order of operations, or rounding at other places, changes a drift by much less.
constexpr double beyond_emulation = 20;

// Two machines have gone on from the recorded tensors before the span.
struct SpanResults {
  Array exact;
  Array emulated;
};

std::optional<SpanResults> run_span_twice(const Experiment& experiment, ValueId output) {
  const Program span = experiment.program->span({output}, experiment.audit->usable);
  const auto result_on = [&](const Side& side) {
    Machine machine(span);
    return experiment.finish(machine, side, "Explaining") ? machine.value(output, *side.backend)
                                                          : Tensor();
  };
  const Tensor exact = result_on(experiment.reference);
  const Tensor emulated =
      result_on({experiment.emulation, experiment.target.plan, experiment.target.most_iterations});
  if (!exact || !emulated) return std::nullopt;
  return SpanResults{exact.download(), emulated.download()};
}

// Where the bound is too wide to tell, the emulation shows what rounding alone would do.
void hold_to_emulation(const Experiment& experiment, ValueId output, Culprit& culprit) {
  const std::optional<SpanResults> results = run_span_twice(experiment, output);
  if (!results) return;
  const Array got = convert_array(experiment.audit->usable.at(output), DType::f64);
  const auto drift_of = [&](const Array& x) {
    return compare(*experiment.threads, results->exact, x, Masks::exempt).drift;
  };
  const double ours = drift_of(results->emulated);
  const double theirs = drift_of(got);
  const Format format = narrowest_format(*experiment.program, *experiment.target.plan);
  if (std::isinf(ours) && !std::isfinite(theirs) && culprit.cause != Cause::overflow) {
    culprit.cause = Cause::overflow;
    culprit.summary = "it holds inf or NaN, as the emulation of the same ops does";
  }
  if (!(theirs > beyond_emulation * std::max(ours, traits(format).unit_roundoff()))) return;
  // A runtime can overflow where the emulation does not, as in an FP16 accumulator.
  if (culprit.cause == Cause::overflow && format == Format::fp16 && std::isinf(theirs)) return;
  const double reach =
      experiment.tolerance * summarise(*experiment.threads, results->exact).magnitude();
  const Array radii =
      generate_array(DType::f64, results->exact.shape, [&](int64_t) { return reach; });
  const std::string permutation = describe_permutation({got, results->exact, radii});
  culprit.cause = permutation.empty() ? Cause::wrong_result : Cause::layout;
  culprit.summary = !permutation.empty()
                        ? permutation
                        : fmt::format(
                              "its result is {} from the exact one, and the emulation of "
                              "the same ops only {}",
                              number(theirs), number(ours));
}

void explain_unjudged(const Experiment& experiment, Blame& blame) {
  const Audit& audit = *experiment.audit;
  Culprit& culprit = blame.culprit;
  const auto check = audit.checks.find(blame.node);
  if (check != audit.checks.end() && !check->second.violation.empty()) {
    culprit.cause = check->second.cause;
    culprit.summary = check->second.violation;
    culprit.closeups = check->second.closeups;
  } else {
    for (const ValueId output : experiment.node(blame.node).outputs) {
      if (!audit.usable.contains(output) || !experiment.graph().holds_floats(output)) continue;
      hold_to_emulation(experiment, output, culprit);
      break;
    }
  }
  if (is_of_precision(culprit.cause)) return;
  culprit.magnifier.reset();
  blame.magnifier = no_node;
}

// NaN that both sides took from the recording is the runtime's, not the model's.
void blame_adopted_nan(const Experiment& experiment, Blame& blame) {
  const std::optional<ValueId> id = experiment.graph().find(blame.culprit.op.name);
  if (!id || !experiment.audit->usable.contains(*id)) return;
  blame.node = experiment.graph().values[*id].producer;
  blame.culprit.op = experiment.op_name(blame.node);
  blame.culprit.cause = Cause::wrong_result;
  blame.culprit.summary += ". opdiff cannot compute this result, so that is all that it knows";
}

bool reads_only_given(const Experiment& experiment, NodeId id) {
  const ValueIds reads = reads_of(experiment.graph(), experiment.node(id));
  const auto is_fed = [&](ValueId read) { return experiment.program->feeds().contains(read); };
  const auto is_given = [&](ValueId read) { return experiment.program->given(read) != nullptr; };
  return std::ranges::any_of(reads, is_fed) && std::ranges::all_of(reads, is_given);
}

}  // namespace

void refine_recorded_blame(const Experiment& experiment, const Survey& survey,
                           const Recording& recording, Blame& blame, Result& result) {
  Culprit& culprit = blame.culprit;
  if (blame.node == no_node) return blame_adopted_nan(experiment, blame);
  if (culprit.cause == Cause::invalid) return;
  if (is_of_precision(culprit.cause) && !experiment.audit->not_judged[blame.node].empty() &&
      survey.failure.empty())
    explain_unjudged(experiment, blame);
  const std::vector<NodeId> span = span_of(*experiment.program, recording, blame.node);
  for (const NodeId id : span) {
    if (!experiment.node(id).implied) culprit.span.push_back(experiment.node(id).name);
  }
  if (culprit.span.size() < 2) culprit.span.clear();
  const auto check = experiment.audit->checks.find(blame.node);
  const auto is_first = [&](NodeId id) { return reads_only_given(experiment, id); };
  if (check != experiment.audit->checks.end() && check->second.unrelated &&
      std::ranges::any_of(span, is_first)) {
    result.notes.emplace_back(
        "The culprit reads the model's inputs. A recording that was made with other inputs, or "
        "other weights, would look the same.");
  }
}

}  // namespace opdiff
