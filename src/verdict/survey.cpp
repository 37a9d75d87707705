#include "verdict/survey.h"

#include <algorithm>
#include <set>

#include "core/text.h"
#include "exec/running_op.h"
#include "verdict/audit.h"
#include "verdict/cancelled.h"
#include "verdict/closeups.h"
#include "verdict/range_evidence.h"
#include "verdict/scene.h"
#include "verdict/statistics.h"

namespace opdiff {
namespace {

// Each costs a pass over its tensor, and a few kilobytes of the report.
constexpr size_t most_findings_with_closeups = 32;

void accumulate(std::optional<Statistics>& total, const Statistics& part) {
  total = total ? merged(*total, part) : part;
}

// What became of one step's results, as far as the findings need it.
struct Symptoms {
  bool more_inf = false;
  bool more_nan = false;
  bool vanished = false;
  std::string reshaped;
};

class Surveyor {
 public:
  explicit Surveyor(const Experiment& experiment)
      : experiment_(&experiment),
        survey_{Machine(*experiment.program), Machine(*experiment.program)},
        latest_(experiment.graph().values.size()),
        paired_(latest_.size()),
        spoilt_(latest_.size()) {
    survey_.fates.resize(experiment.graph().nodes.size());
    survey_.kernels.resize(experiment.graph().nodes.size());
    survey_.tensors.resize(latest_.size());
    survey_.cancelled.resize(latest_.size());
  }

  Survey run() && {
    const Machine& reference = survey_.reference;
    const Machine& target = survey_.target;
    const auto target_over = [&] { return target.done() || !survey_.failure.empty(); };
    while (!reference.done() || !target_over()) {
      experiment_->show("Running", reference);
      // Where the sides' paths split, the one that is behind goes on alone.
      const auto order =
          target_over() ? std::strong_ordering::less : reference.position() <=> target.position();
      const NodeId id = (std::is_lteq(order) ? reference : target).next();
      const Node& node = experiment_->node(id);
      run_op(node.name.c_str(), node.type.c_str(), [&] { take_step(id, order); });
    }
    return std::move(survey_);
  }

 private:
  void take_step(NodeId id, std::strong_ordering order) {
    std::optional<Step> ours;
    std::optional<Step> theirs;
    if (std::is_lteq(order)) ours = evaluate_reference();
    if (std::is_gteq(order)) theirs = evaluate_target();
    const size_t earlier = survey_.events.size();
    record(id, alive(ours), alive(theirs));
    const std::span<Event> events = std::span(survey_.events).subspan(earlier);
    for (Event& event : events) add_closeups(event, alive(ours), alive(theirs));
    show_breakpoint(id, alive(ours), alive(theirs), events);
    if (ours) survey_.reference.commit(*ours);
    if (theirs) survey_.target.commit(*theirs);
  }

  void add_closeups(Event& event, const Step* ours, const Step* theirs) {
    Finding& finding = event.finding;
    if (theirs == nullptr || looked_at_.size() == most_findings_with_closeups ||
        !looked_at_.emplace(event.node, finding.cause).second)
      return;
    finding.closeups = is_of_precision(finding.cause)
                           ? closeups_of(*experiment_, event.node, finding.cause,
                                         finding.iterations, ours, *theirs)
                           : violation_.closeups;
  }

  void show_breakpoint(NodeId id, const Step* ours, const Step* theirs,
                       std::span<const Event> events) const {
    const auto& [nodes, observer] = experiment_->breakpoints;
    const Step* either = theirs ? theirs : ours;
    if (!observer || !nodes[id] || experiment_->node(id).implied || !either ||
        either->outputs.empty())
      return;
    Scene scene = scene_of(*experiment_, id, ours, theirs,
                           events.empty() ? std::nullopt : std::optional(events[0].finding.cause));
    scene.iterations = (theirs ? survey_.target : survey_.reference).iterations();
    if (!events.empty()) scene.summary = events[0].finding.summary;
    observer(scene);
  }

  Step evaluate(const Machine& machine, const Side& side) {
    try {
      Step step = machine.evaluate(side);
      const bool watched = side.plan != nullptr && !step.skipped;
      violation_ = watched
                       ? watch_kernel(*experiment_, machine, step, survey_.kernels[machine.next()])
                       : Violation();
      return step;
    } catch (const DeviceError& error) {
      const Node& node = experiment_->node(machine.next());
      throw DeviceError("{} ({}): {}", node.name, node.type, error.what());
    } catch (const EndlessLoop& endless) {
      if (side.plan != nullptr) throw OpError("{}", endless.what());
      throw Obstacle(machine.next(), fmt::format("{}, which is --max-iterations", endless.what()));
    } catch (const LimitError& limit) {
      throw Obstacle(machine.next(), limit.what());
    } catch (const UnsupportedError& lacking) {
      throw Obstacle(machine.next(), fmt::format("{} is not supported", lacking.what()));
    }
  }

  Step evaluate_reference() {
    for (const int64_t count : survey_.reference.iterations()) {
      survey_.longest_loop = std::max(survey_.longest_loop, count + 1);
    }
    try {
      return evaluate(survey_.reference, experiment_->reference);
    } catch (const OpError& error) {
      throw OpError("{}: {}", describe_step(*experiment_, survey_.reference), error.what());
    }
  }

  std::optional<Step> evaluate_target() {
    Side side = experiment_->target;
    side.most_iterations = runaway_limit(survey_.longest_loop);
    ++survey_.target_steps;
    try {
      return evaluate(survey_.target, side);
    } catch (const OpError& error) {
      survey_.failure = fmt::format("{} fails on the target alone: {}",
                                    describe_step(*experiment_, survey_.target), error.what());
      return std::nullopt;
    }
  }

  static const Step* alive(const std::optional<Step>& step) {
    return step && !step->dead ? &*step : nullptr;
  }

  void record(NodeId id, const Step* ours, const Step* theirs) {
    if (!ours && !theirs) return;
    const bool skipped =
        (ours != nullptr && ours->skipped) || (theirs != nullptr && theirs->skipped);
    if (survey_.fates[id] != Fate::skipped) survey_.fates[id] = skipped ? Fate::skipped : Fate::ran;
    if (skipped) return;
    const Node& node = experiment_->node(id);
    const auto output = [&](const Step* step, size_t index) {
      const bool shown = step && index < step->outputs.size() && !step->outputs[index].list();
      return shown && !node.implied ? step->outputs[index] : Tensor();
    };
    Symptoms symptoms;
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      if (node.outputs[index] == no_value) continue;
      observe(node.outputs[index], output(ours, index), output(theirs, index));
      record_tensor(node.outputs[index], output(ours, index), output(theirs, index), symptoms);
    }
    if (ours && node.control == Control::none) {
      mark_cancelled(*experiment_, id, *ours, latest_, survey_.cancelled);
    }
    if (theirs) find_events(id, ours, *theirs, symptoms);
  }

  // What a wrong kernel gives, and all that follows from it, says nothing of the format.
  void find_events(NodeId id, const Step* ours, const Step& theirs, const Symptoms& symptoms) {
    const Node& node = experiment_->node(id);
    const bool wrong = !violation_.summary.empty();
    if (wrong) record_violation(id, theirs);
    const auto is_spoilt = [&](ValueId input) { return spoilt_[input]; };
    if (wrong || (survey_.wrong_result &&
                  std::ranges::any_of(reads_of(experiment_->graph(), node), is_spoilt))) {
      for (const ValueId output : node.outputs) {
        if (output != no_value) spoilt_[output] = true;
      }
      return;
    }
    if (node.control == Control::none) find_range_events(id, theirs, symptoms);
    if (ours) find_disagreements(id, *ours, theirs, symptoms);
  }

  // Empty if a recording lacks one of them.
  std::optional<double> drift_of_inputs(NodeId id) const {
    double worst = 0;
    for (const ValueId input : reads_of(experiment_->graph(), experiment_->node(id))) {
      if (experiment_->program->given(input) != nullptr) continue;
      if (is_hole(*experiment_, input) || !paired_[input]) return std::nullopt;
      worst = std::max(worst, latest_[input].drift);
    }
    return worst;
  }

  void observe(ValueId id, const Tensor& ours, const Tensor& theirs) const {
    if (!experiment_->observer || (!ours && !theirs)) return;
    Observation seen{id, (ours ? survey_.reference : survey_.target).iterations()};
    if (ours) seen.reference = ours.download();
    if (theirs && !is_hole(*experiment_, id)) seen.target = theirs.download();
    experiment_->observer(seen);
  }

  void record_tensor(ValueId id, const Tensor& ours, const Tensor& theirs, Symptoms& symptoms) {
    if (!ours && !theirs) return;
    // A tensor with no partner is compared with itself, for its statistics.
    const Array reference = (ours ? ours : theirs).download();
    const Array target = (theirs ? theirs : ours).download();
    const Comparison& now = latest_[id] = compare(*experiment_->threads, reference, target);
    TensorReport& report = survey_.tensors[id];
    report.name = experiment_->graph().values[id].name;
    if (ours || !report.reference) report.shape = reference.shape;
    if (ours) accumulate(report.reference, now.reference);
    report.is_hole = is_hole(*experiment_, id);
    if (theirs && !report.is_hole) accumulate(report.target, now.target);
    const Statistics expected = ours ? now.reference : Statistics();
    symptoms.more_inf |= now.target.inf > expected.inf;
    symptoms.more_nan |= now.target.nan > expected.nan;
    symptoms.vanished |= now.target.zero == target.size() && expected.zero < expected.size();
    if (!ours || !theirs) return;

    report.drift = paired_[id] ? std::max(report.drift, now.drift) : now.drift;
    paired_[id] = true;
    if (now.drift > experiment_->tolerance && !survey_.first_drifting_step) {
      survey_.first_drifting_step = survey_.target_steps - 1;
    }
    if (reference.shape != target.shape) {
      symptoms.reshaped = fmt::format("its result has shape {}, and the reference's has {}",
                                      to_string(target.shape), to_string(reference.shape));
    }
  }

  void record_violation(NodeId id, const Step& step) {
    for (Closeup& closeup : violation_.closeups) closeup.iterations = survey_.target.iterations();
    add_event(id, violation_.cause, violation_.summary);
    if (survey_.wrong_result) return;
    survey_.wrong_step = survey_.target_steps - 1;
    Culprit& culprit =
        survey_.wrong_result.emplace(blame_at(*experiment_, survey_.target, step)).culprit;
    culprit.cause = violation_.cause;
    culprit.summary = violation_.summary;
    culprit.closeups = violation_.closeups;
    const std::optional<double> drift = drift_of_inputs(id);
    if (drift && *drift <= experiment_->tolerance) culprit.input_drift = drift;
    if (experiment_->audit == nullptr) survey_.wrong_result->results = step.outputs;
    const ValueId output = experiment_->node(id).outputs[0];
    if (output == no_value || is_hole(*experiment_, output)) return;
    const Comparison& now = latest_[output];
    culprit.tensor = {experiment_->graph().values[output].name, step.outputs[0].shape(),
                      now.reference, now.target, now.drift};
  }

  void find_range_events(NodeId id, const Step& step, const Symptoms& symptoms) {
    const Node& node = experiment_->node(id);
    RangeEvidence evidence = evidence_of_rounding(*experiment_, id, step, Underflows::total);
    const bool inherited = std::ranges::any_of(node.inputs, [&](ValueId input) {
      return input != no_value && latest_[input].target.nan > latest_[input].reference.nan;
    });
    const bool unexplained =
        ((symptoms.more_inf || symptoms.more_nan) && evidence.overflow.empty()) ||
        (symptoms.vanished && evidence.underflow.empty());
    // Once NaN has spread, running every later op a third time would tell nothing.
    if (unexplained && !inherited && node.role != Role::move) {
      try {
        add_inner_evidence(*experiment_, id, step, exact_results(*experiment_, id, step),
                           Underflows::total, evidence);
      } catch (const LimitError& limit) {
        throw Obstacle(id, limit.what());
      }
    }
    add_event(id, Cause::overflow, evidence.overflow);
    add_event(id, Cause::underflow, evidence.underflow);
  }

  void find_disagreements(NodeId id, const Step& ours, const Step& theirs,
                          const Symptoms& symptoms) {
    const Node& node = experiment_->node(id);
    const Control control = node.control;
    // The branch that is implied in a While only follows the loop's own test.
    if (node.implied && control == Control::branch) return;
    if (control == Control::none &&
        !std::ranges::equal(ours.outputs, theirs.outputs, {}, &Tensor::is_dead, &Tensor::is_dead)) {
      // One branch has a Switch for each value that enters it.
      if (split_predicates_.insert(node.inputs.back()).second)
        add_event(id, Cause::rounding, "the target takes the other branch");
    } else if (ours.choice != theirs.choice && control == Control::branch) {
      add_event(id, Cause::rounding, "the target takes the other branch");
    } else if (ours.choice != theirs.choice) {
      add_event(id, Cause::rounding,
                theirs.choice == 0 ? "the target leaves the loop before the reference does"
                                   : "the target stays in the loop after the reference has left");
    } else if (control == Control::none &&
               std::ranges::equal(ours.inputs, theirs.inputs, {}, &Tensor::shape, &Tensor::shape)) {
      add_event(id, Cause::rounding, symptoms.reshaped);
    }
  }

  void add_event(NodeId id, Cause cause, const std::string& summary) {
    if (summary.empty()) return;
    survey_.events.push_back({survey_.target_steps - 1,
                              id,
                              {experiment_->op_name(id), cause, Effect::harmless,
                               survey_.target.iterations(), summary}});
  }

  const Experiment* experiment_;
  Survey survey_;
  std::vector<Comparison> latest_;  // of each value, in the iteration now running
  std::vector<bool> paired_;
  std::vector<bool> spoilt_;  // by a wrong kernel, there or before
  std::set<ValueId> split_predicates_;
  std::set<std::pair<NodeId, Cause>> looked_at_;
  Violation violation_;  // of the step just evaluated
};

}  // namespace

Survey survey(const Experiment& experiment) { return Surveyor(experiment).run(); }

std::string describe_step(const Experiment& experiment, const Machine& machine) {
  const Node& node = experiment.node(machine.next());
  std::string text = fmt::format("node \"{}\" ({})", node.name, node.type);
  std::vector<std::string> shapes;
  for (const Tensor& input : machine.inputs(*experiment.reference.backend)) {
    if (input && node.control == Control::none) shapes.push_back(to_string(input.shape()));
  }
  if (!shapes.empty()) text += " on " + listed(shapes);
  const Ints iterations = machine.iterations();
  return iterations.empty() ? text : fmt::format("{} in iteration {}", text, to_string(iterations));
}

}  // namespace opdiff
