#include "explain/cause.h"

#include <algorithm>

#include "explain/amplifier.h"
#include "explain/quantisation_cause.h"
#include "observe/range_evidence.h"
#include "tensor/large/deferred.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

// The squares of values from here on come close to the end of FP32's range.
constexpr double unsquarable = 1e18;

bool rounds_sums(const Arithmetic& how) {
  using enum InnerValues;
  return how.accumulator == Format::fp16 || how.inner == running_sum ||
         how.inner == outer_running_sum || how.inner == scattered_sum;
}

class CauseFinder {
 public:
  CauseFinder(const RunContext& context, Replayer& replayer, const Interpreter& before,
              const OpResult& step, CulpritSite& site)
      : context_(&context),
        replayer_(&replayer),
        before_(&before),
        step_(&step),
        site_(&site),
        own_drift_(local_drift(step)) {}

  bool explain_by_range() {
    const NodeId id = site_->node;
    RangeEvidence evidence = evidence_of_rounding(*context_, id, *step_, Underflows::any);
    add_inner_evidence(*context_, id, *step_, Underflows::any, evidence);
    if (!evidence.overflow && squares_overflow()) {
      evidence.overflow = fact::SquaresOverflow();
    }
    if (context_->node(id).stash == Format::fp16 ||
        context_->target.numerics(id).arithmetic.inner_format == Format::fp16) {
      evidence.overflow = evidence.overflow.value_or(fact::NarrowSteps{Cause::overflow});
      evidence.underflow = evidence.underflow.value_or(fact::NarrowSteps{Cause::underflow});
    }
    const auto conclude = [&](Cause cause, const fact::Evidence& found) {
      site_->culprit.cause = cause;
      site_->culprit.evidence = found;
      return true;
    };
    if (evidence.overflow && cures(unlimited(false, true)))
      return conclude(Cause::overflow, *evidence.overflow);
    if (!evidence.underflow) return false;
    // Nearly every FP16 op has a few subnormals. Where D only creeps up, the probe's different
    // noise could pass for a cure, so the op's own error must fall too.
    OpResult probe = unlimited(true, false);
    const bool telling = site_->culprit.dominates || own_drift_ > 4 * local_drift(probe);
    if (telling && cures(std::move(probe))) return conclude(Cause::underflow, *evidence.underflow);
    probe = {};
    return evidence.overflow && cures(unlimited(false, false)) &&
           conclude(Cause::overflow, *evidence.overflow);
  }

  void explain_by_rounding(const FirstPass& first_pass) {
    Culprit& culprit = site_->culprit;
    const OpNumerics numerics = context_->target.numerics(site_->node);
    auto& error = culprit.evidence.emplace<fact::RoundingError>(fact::RoundingError{
        numerics.label.value_or(Format::fp32), rounds_sums(numerics.arithmetic), own_drift_});
    std::optional<Amplifier> amplifier = find_amplifier(*context_, *before_, *step_);
    // A sum that stalls is far off by itself, though nothing cancels in it.
    if (amplifier && amplifier->node == site_->node && error.in_sums &&
        local_drift(with_wide_sums()) < error.drift / 2)
      amplifier.reset();
    // Where the drift only creeps over the tolerance, a mild amplifier explains nothing.
    const bool creeps = culprit.drift_after < 1.1 * culprit.drift_before;
    const bool is_mild = amplifier && amplifier->factor > 0 && amplifier->factor < mild_factor;
    if (amplifier && (!creeps || !is_mild)) {
      site_->amplifier = amplifier->node;
      const OpName& op = culprit.amplifier.emplace(context_->op_name(amplifier->node));
      culprit.cause = amplifier->subtracts ? Cause::cancellation : Cause::rounding;
      if (const std::optional<double> total = drift_before_step(first_pass, *amplifier)) {
        culprit.dominates = false;
        error.tipped = {op, *total, amplifier->arriving};
        return;
      }
      error.amplification = {op, amplifier->node == site_->node, amplifier->subtracts,
                             amplifier->factor};
    }
    if (!culprit.dominates)
      error.build_up = {culprit.drift_before, culprit.drift_after, largest_share(first_pass)};
  }

 private:
  // A finding counts as harmless while its own rise is within the tolerance, and may yet be most of
  // what passes it.
  std::optional<fact::EarlierFinding> largest_share(const FirstPass& first_pass) const {
    constexpr size_t most_tried = 4;
    for (const Event& event :
         std::span(first_pass.events).first(std::min(first_pass.events.size(), most_tried))) {
      if (event.node >= site_->node) break;
      const double rise = replayer_->drift_at(event.step + 1) - replayer_->drift_at(event.step);
      if (2 * rise > site_->culprit.drift_after) {
        return fact::EarlierFinding{event.finding.op, event.finding.cause, rise};
      }
    }
    return {};
  }

  // Behind a step such as Ceil, D jumps at whichever op tips a value over, however small its share.
  // Gives the drift of the step's input if the culprit's share of it is under half.
  std::optional<double> drift_before_step(const FirstPass& first_pass,
                                          const Amplifier& amplifier) const {
    const Node& node = context_->node(amplifier.node);
    const Graph& graph = context_->graph();
    const bool is_step =
        node.truncates || node.quantises || node.rounds || !graph.holds_floats(node.outputs[0]);
    double total = 0;
    for (const ValueId id : node.inputs) {
      if (graph.holds_floats(id) && first_pass.tensors[id].target)
        total = std::max(total, first_pass.tensors[id].drift);
    }
    const bool is_chance =
        is_step && total <= context_->tolerance && total > 2 * amplifier.arriving;
    return is_chance && amplifier.node != site_->node ? std::optional(total) : std::nullopt;
  }

  // The op with the target's digits, but on FP64 words, which let either end of the range go.
  OpResult unlimited(bool overflows, bool underflows) const {
    OpNumerics numerics = context_->target.numerics(site_->node);
    numerics.overflows = overflows;
    numerics.underflows = underflows;
    numerics.lifts_guards = context_->reference.lifts_guards && !overflows;
    // TF32 has FP16's digits and a far wider range.
    if (numerics.arithmetic.operands == Format::fp16) numerics.arithmetic.operands = Format::tf32;
    Backend& backend = *context_->reference.backend;
    return evaluate_op(context_->graph(), context_->node(site_->node), numerics, backend,
                       before_->inputs(backend));
  }

  OpResult with_wide_sums() const {
    OpNumerics numerics = context_->target.numerics(site_->node);
    numerics.arithmetic.accumulator = Format::fp32;
    numerics.arithmetic.inner = InnerValues::none;
    Backend& backend = *context_->reference.backend;
    return evaluate_op(context_->graph(), context_->node(site_->node), numerics, backend,
                       before_->inputs(backend));
  }

  // Whether D would lose most of its rise.
  bool cures(OpResult probe) const {
    Interpreter interpreter = *before_;
    interpreter.commit(std::exchange(probe, {}));
    const Culprit& culprit = site_->culprit;
    return replayer_->drift_from(std::move(interpreter)) <
           (culprit.drift_before + culprit.drift_after) / 2;
  }

  // Of this op alone, on the inputs that the target gave it.
  double local_drift(const OpResult& step) const {
    const Tensors exact = before_->evaluate(context_->reference).outputs;
    double worst = 0;
    for (size_t index = 0; index < exact.size(); ++index) {
      if (!exact[index]) continue;
      worst = std::max(worst, compare(*context_->threads, exact[index].download(),
                                      download_as_stored(step.outputs[index]), Masks::exempt)
                                  .drift);
    }
    return worst;
  }

  // A norm then divides by infinity, and gives finite nonsense that no count would show.
  bool squares_overflow() const {
    return own_drift_ > 0.1 && std::ranges::any_of(step_->inputs, [&](const Tensor& x) {
             return x && summarise(*context_->threads,
                                   x.is_deferred() ? download_as_stored(x) : on_host(x))
                                 .magnitude() > unsquarable;
           });
  }

  const RunContext* context_;
  Replayer* replayer_;
  const Interpreter* before_;
  const OpResult* step_;
  CulpritSite* site_;
  double own_drift_;
};

// The first pass's figures cover all iterations, so in a loop the culprit's own are taken anew.
std::optional<TensorReport> tensor_at(const RunContext& context, const FirstPass& first_pass,
                                      const Interpreter& before, const OpResult& step) {
  const ValueIds& outputs = context.node(before.next()).outputs;
  const auto drift = [&](ValueId id) { return id == no_value ? -1 : first_pass.tensors[id].drift; };
  const auto worst = std::ranges::max_element(outputs, {}, drift);
  const TensorReport& report = first_pass.tensors[*worst];
  if (!report.reference && !report.target) return std::nullopt;
  if (before.iterations().empty()) return report;

  Interpreter reference(*context.program);
  require_sound(context.run_to(before.position(), reference, context.reference));
  if (reference.position() != before.position()) return std::nullopt;
  const size_t index = worst - outputs.begin();
  const OpResult exact = reference.evaluate(context.reference);
  if (exact.skipped || !exact.outputs[index] || !step.outputs[index]) return std::nullopt;
  const Array on_reference = exact.outputs[index].download();
  const Comparison now = compare(*context.threads, on_reference, step.outputs[index].download());
  return TensorReport{report.name, on_reference.shape, now.reference, now.target, now.drift};
}

void explain_by_recipe(const RunContext& context, const Interpreter& before, const QuantisedOp& op,
                       Culprit& culprit) {
  QuantisationEvidence evidence;
  examine_recipe({context, before}, op, evidence);
  blame_quantising(evidence.why(), culprit);
}

}  // namespace

CulpritSite explain_step(const RunContext& context, const FirstPass& first_pass, Replayer& replayer,
                         int64_t step) {
  const double drift_before = replayer.drift_at(step);
  const double drift_after = replayer.drift_at(step + 1);
  const Interpreter before = replayer.target_at(step);
  if (before.done())
    throw DeviceError("the target takes another path on each run; --repeat finds the op");
  const bool fails = first_pass.failure && step + 1 == first_pass.target_steps;
  const OpResult taken = fails ? OpResult() : before.evaluate(context.target);
  CulpritSite site = site_at(context, before, taken);
  Culprit& culprit = site.culprit;
  culprit.drift_before = drift_before;
  culprit.drift_after = drift_after;
  culprit.dominates = drift_after >= 2 * drift_before;
  if (fails || taken.skipped || before.phase() != Interpreter::Phase::compute) {
    culprit.evidence = fact::PathSplit::somehow;
    if (fails) culprit.evidence = *first_pass.failure;
    return site;
  }
  culprit.evidence = fact::Unexplained{
      first_pass.tensors[std::ranges::max(context.node(site.node).outputs)].drift};
  const bool is_explained = context.monitor->attempt(Stage::explaining, [&] {
    culprit.tensor = tensor_at(context, first_pass, before, taken);
    if (const auto op = context.target.numerics(site.node).quantised)
      return explain_by_recipe(context, before, *op, culprit);
    CauseFinder finder(context, replayer, before, taken, site);
    if (!finder.explain_by_range()) finder.explain_by_rounding(first_pass);
  });
  // Without the experiment, a finding at this step is the best guess.
  const auto event = std::ranges::find(first_pass.events, step, &Event::step);
  if (!is_explained && event != first_pass.events.end()) {
    culprit.cause = event->finding.cause;
    culprit.evidence = event->finding.evidence;
  }
  return site;
}

}  // namespace opdiff
