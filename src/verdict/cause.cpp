#include "verdict/cause.h"

#include <algorithm>

#include "core/text.h"
#include "verdict/magnifier.h"
#include "verdict/range_evidence.h"
#include "verdict/statistics.h"

namespace opdiff {
namespace {

// The squares of values from here on come close to the end of FP32's range.
constexpr double unsquarable = 1e18;
constexpr double mild_factor = 32;

class Inquiry {
 public:
  Inquiry(const Experiment& experiment, Replayer& replayer, const Machine& before, const Step& step,
          Blame& blame)
      : experiment_(&experiment),
        replayer_(&replayer),
        before_(&before),
        step_(&step),
        blame_(&blame),
        exact_(before.evaluate(experiment.reference).outputs) {}

  bool explain_by_range() {
    const NodeId id = blame_->node;
    RangeEvidence evidence = evidence_of_rounding(*experiment_, id, *step_, Underflows::any);
    add_inner_evidence(*experiment_, id, *step_, exact_results(*experiment_, id, *step_),
                       Underflows::any, evidence);
    if (evidence.overflow.empty() && squares_overflow()) {
      evidence.overflow = "the squares of its inputs overflow FP32 inside the op";
    }
    const auto conclude = [&](Cause cause, const std::string& summary) {
      blame_->culprit.cause = cause;
      blame_->culprit.summary = summary;
      return true;
    };
    const bool overflows = !evidence.overflow.empty();
    if (overflows && cures(unlimited(false, true)))
      return conclude(Cause::overflow, evidence.overflow);
    if (evidence.underflow.empty()) return false;
    // Nearly every FP16 op has a few subnormals. Where D only creeps up, the probe's different
    // noise could pass for a cure, so the op's own error must fall too.
    const Step probe = unlimited(true, false);
    const bool telling = blame_->culprit.dominates || local_drift(*step_) > 4 * local_drift(probe);
    if (telling && cures(probe)) return conclude(Cause::underflow, evidence.underflow);
    return overflows && cures(unlimited(false, false)) &&
           conclude(Cause::overflow, evidence.overflow);
  }

  void explain_by_rounding(const Survey& survey) {
    Culprit& culprit = blame_->culprit;
    const Precision precision = experiment_->target.precision(blame_->node);
    culprit.summary =
        fmt::format("rounding to {}{} moves its result by {}",
                    uppercase(name_of(precision.label.value_or(Format::fp32))),
                    precision.arithmetic.accumulator == Format::fp16 ? ", in its sums too," : "",
                    number(local_drift(*step_)));
    const std::optional<Magnifier> magnifier = find_magnifier(*experiment_, *before_, *step_);
    // Where the drift only creeps over the tolerance, a mild magnifier explains nothing.
    const bool creeps = culprit.drift_after < 1.1 * culprit.drift_before;
    const bool is_mild = magnifier && magnifier->factor > 0 && magnifier->factor < mild_factor;
    if (magnifier && (!creeps || !is_mild)) {
      blame_->magnifier = magnifier->node;
      culprit.magnifier = experiment_->op_name(magnifier->node);
      culprit.cause = magnifier->subtracts ? Cause::cancellation : Cause::rounding;
      if (const std::optional<double> total = drift_before_step(survey, *magnifier)) {
        culprit.dominates = false;
        culprit.summary += fmt::format(
            ", which tips {} ({}) over a step. No one op dominates: the ops before that move its "
            "input by {}, and this one by {}",
            culprit.magnifier->name, culprit.magnifier->type, number(*total),
            number(magnifier->arriving));
        return;
      }
      culprit.summary += describe(*magnifier);
    }
    if (!culprit.dominates) {
      const std::string before = number(culprit.drift_before);
      const std::string after = number(culprit.drift_after);
      culprit.summary +=
          fmt::format(". No one op dominates: the drift builds up, and here {} {}",
                      before == after ? "passes" : "goes from " + before + " to", after);
      culprit.summary += largest_share(survey);
    }
  }

 private:
  // A finding counts as harmless while its own rise is within the tolerance, and may yet be most of
  // what passes it.
  std::string largest_share(const Survey& survey) const {
    constexpr size_t most_tried = 4;
    for (const Event& event :
         std::span(survey.events).first(std::min(survey.events.size(), most_tried))) {
      if (event.node >= blame_->node) break;
      const double rise = replayer_->drift_at(event.step + 1) - replayer_->drift_at(event.step);
      if (2 * rise > blame_->culprit.drift_after) {
        return fmt::format(". But {} of it comes from the {} in {} ({})", number(rise),
                           name_of(event.finding.cause), event.finding.op.name,
                           event.finding.op.type);
      }
    }
    return {};
  }

  // Behind a step such as Ceil, D jumps at whichever op tips a value over, however small its share.
  // Gives the drift of the step's input if the culprit's share of it is under half.
  std::optional<double> drift_before_step(const Survey& survey, const Magnifier& magnifier) const {
    const Node& node = experiment_->node(magnifier.node);
    const Graph& graph = experiment_->graph();
    const bool is_step =
        node.truncates || node.quantises || node.rounds || !graph.holds_floats(node.outputs[0]);
    double total = 0;
    for (const ValueId id : node.inputs) {
      if (graph.holds_floats(id) && survey.tensors[id].target)
        total = std::max(total, survey.tensors[id].drift);
    }
    const bool is_chance =
        is_step && total <= experiment_->tolerance && total > 2 * magnifier.arriving;
    return is_chance && magnifier.node != blame_->node ? std::optional(total) : std::nullopt;
  }

  std::string describe(const Magnifier& magnifier) const {
    const Node& node = experiment_->node(magnifier.node);
    if (magnifier.node == blame_->node) {
      return magnifier.subtracts ? ", since its terms nearly cancel"
                                 : ", since it magnifies the error of its inputs";
    }
    const std::string op = fmt::format("{} ({})", node.name, node.type);
    if (magnifier.factor == 0) {
      return magnifier.subtracts
                 ? fmt::format(", and the subtraction in {} leaves some elements no correct digit",
                               op)
                 : fmt::format(", which flips results of {}", op);
    }
    return fmt::format(", and {}{} magnifies that {} times",
                       magnifier.subtracts ? "the subtraction in " : "", op,
                       number(std::round(magnifier.factor)));
  }

  // The op with the target's digits, but on FP64 words, which let either end of the range go.
  Step unlimited(bool overflows, bool underflows) const {
    Precision precision = experiment_->target.precision(blame_->node);
    precision.overflows = overflows;
    precision.underflows = underflows;
    // TF32 has FP16's digits and a far wider range.
    if (precision.arithmetic.operands == Format::fp16) precision.arithmetic.operands = Format::tf32;
    Backend& backend = *experiment_->reference.backend;
    return evaluate_op(experiment_->graph(), experiment_->node(blame_->node), precision, backend,
                       before_->inputs(backend));
  }

  // Whether D would lose most of its rise.
  bool cures(const Step& probe) const {
    Machine machine = *before_;
    machine.commit(probe);
    const Culprit& culprit = blame_->culprit;
    return replayer_->drift_from(machine) < (culprit.drift_before + culprit.drift_after) / 2;
  }

  // Of this op alone, on the inputs that the target gave it.
  double local_drift(const Step& step) const {
    double worst = 0;
    for (size_t index = 0; index < exact_.size(); ++index) {
      if (!exact_[index]) continue;
      worst = std::max(worst, compare(*experiment_->threads, exact_[index].download(),
                                      step.outputs[index].download(), Masks::exempt)
                                  .drift);
    }
    return worst;
  }

  // A norm then divides by infinity, and gives finite nonsense that no count would show.
  bool squares_overflow() const {
    return local_drift(*step_) > 0.1 && std::ranges::any_of(step_->inputs, [&](const Tensor& x) {
             return x && summarise(*experiment_->threads, widened(x.backend(), x).download())
                                 .magnitude() > unsquarable;
           });
  }

  const Experiment* experiment_;
  Replayer* replayer_;
  const Machine* before_;
  const Step* step_;
  Blame* blame_;
  Tensors exact_;
};

// The survey's figures cover all iterations, so in a loop the culprit's own are taken anew.
std::optional<TensorReport> tensor_at(const Experiment& experiment, const Survey& survey,
                                      const Machine& before, const Step& step) {
  const ValueIds& outputs = experiment.node(before.next()).outputs;
  const auto drift = [&](ValueId id) { return id == no_value ? -1 : survey.tensors[id].drift; };
  const auto worst = std::ranges::max_element(outputs, {}, drift);
  const TensorReport& report = survey.tensors[*worst];
  if (!report.reference && !report.target) return std::nullopt;
  if (before.iterations().empty()) return report;

  Machine reference(*experiment.program);
  while (reference.position() < before.position()) reference.advance(experiment.reference);
  if (reference.position() != before.position()) return std::nullopt;
  const size_t index = worst - outputs.begin();
  const Step exact = reference.evaluate(experiment.reference);
  if (exact.skipped || !exact.outputs[index] || !step.outputs[index]) return std::nullopt;
  const Array ours = exact.outputs[index].download();
  const Comparison now = compare(*experiment.threads, ours, step.outputs[index].download());
  return TensorReport{report.name, ours.shape, now.reference, now.target, now.drift};
}

}  // namespace

Blame explain_step(const Experiment& experiment, const Survey& survey, Replayer& replayer,
                   int64_t step) {
  const double drift_before = replayer.drift_at(step);
  const double drift_after = replayer.drift_at(step + 1);
  const Machine before = replayer.target_at(step);
  if (before.done())
    throw DeviceError("the target takes another path on each run; --repeat finds the op");
  const bool fails = !survey.failure.empty() && step + 1 == survey.target_steps;
  const Step taken = fails ? Step() : before.evaluate(experiment.target);
  Blame blame = blame_at(experiment, before, taken);
  Culprit& culprit = blame.culprit;
  culprit.drift_before = drift_before;
  culprit.drift_after = drift_after;
  culprit.dominates = drift_after >= 2 * drift_before;
  if (fails || taken.skipped || before.phase() != Machine::Phase::compute) {
    culprit.summary = fails ? survey.failure : "the sides part ways here";
    return blame;
  }
  culprit.tensor = tensor_at(experiment, survey, before, taken);
  Inquiry inquiry(experiment, replayer, before, taken, blame);
  if (!inquiry.explain_by_range()) inquiry.explain_by_rounding(survey);
  return blame;
}

}  // namespace opdiff
