#include "compare/first_pass.h"

#include <algorithm>
#include <set>

#include "compare/rounding_noise.h"
#include "kernel_check/head_start.h"
#include "kernel_check/recording_check.h"
#include "observe/closeups.h"
#include "observe/range_evidence.h"
#include "observe/snapshot.h"
#include "tensor/large/deferred.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

// Each costs a pass over its tensor, and a few kilobytes of the report.
constexpr size_t most_findings_with_closeups = 32;

void accumulate(std::optional<Statistics>& total, const Statistics& part) {
  total = total ? merged(*total, part) : part;
}

fact::OpFailure failure_at(const RunContext& context, const Interpreter& interpreter,
                           const OpFault& fault) {
  const Node& node = context.node(interpreter.next());
  fact::OpFailure failure{node.op_name(), {}, interpreter.iterations(), fault.message};
  for (const Tensor& input : interpreter.inputs(*context.reference.backend)) {
    if (input && node.control == Control::none) failure.inputs.push_back(input.shape());
  }
  return failure;
}

// What became of one step's results, as far as the findings need it.
struct Symptoms {
  bool more_inf = false;
  bool more_nan = false;
  bool vanished = false;
  std::optional<fact::Evidence> reshaped;
};

class FirstPassRunner {
 public:
  explicit FirstPassRunner(const RunContext& context)
      : context_(&context),
        first_pass_{Interpreter(*context.program), Interpreter(*context.program),
                    PartMap(*context.program)},
        latest_(context.graph().values.size()),
        paired_(latest_.size()),
        spoilt_(latest_.size()) {
    first_pass_.fates.resize(context.graph().nodes.size());
    first_pass_.kernels.resize(context.graph().nodes.size());
    first_pass_.tensors.resize(latest_.size());
    first_pass_.is_noise.resize(latest_.size());
  }

  FirstPass run() && {
    Side reference{&first_pass_.reference, context_->reference};
    first_pass_.is_whole = context_->monitor->attempt(Stage::first_pass, [&] {
      drive(*context_->monitor, reference, target_, Parting::catches_up,
            {.evaluate = std::bind_front(&FirstPassRunner::evaluate, this),
             .visit = std::bind_front(&FirstPassRunner::visit, this)});
    });
    head_start_.cancel();
    if (reference.ending)
      throw ReferenceFailure(failure_at(*context_, first_pass_.reference, *reference.ending));
    if (target_.ending)
      first_pass_.failure = failure_at(*context_, first_pass_.target, *target_.ending);
    return std::move(first_pass_);
  }

 private:
  void visit(const PairedStep& step) {
    const OpResult* on_reference = alive(step.reference);
    const OpResult* on_target = alive(step.target);
    const size_t earlier = first_pass_.events.size();
    record(step.node, on_reference, on_target);
    const std::span<Event> events = std::span(first_pass_.events).subspan(earlier);
    for (Event& event : events) add_closeups(event, on_reference, on_target);
    show_breakpoint(step.node, on_reference, on_target, events);
  }

  void add_closeups(Event& event, const OpResult* on_reference, const OpResult* on_target) {
    Finding& finding = event.finding;
    if (on_target == nullptr || looked_at_.size() == most_findings_with_closeups ||
        !looked_at_.emplace(event.node, finding.cause).second)
      return;
    finding.closeups = is_of_precision(finding.cause)
                           ? closeups_of(*context_, event.node, finding.cause, finding.iterations,
                                         on_reference, *on_target)
                           : violation_.closeups;
  }

  void show_breakpoint(NodeId id, const OpResult* on_reference, const OpResult* on_target,
                       std::span<const Event> events) const {
    const std::vector<bool>& nodes = context_->taps.breakpoints;
    const OpResult* either = on_target ? on_target : on_reference;
    if (nodes.empty() || !nodes[id] || context_->node(id).implied || !either ||
        either->outputs.empty())
      return;
    OpSnapshot snapshot =
        snapshot_of(*context_, id, on_reference, on_target,
                    events.empty() ? std::nullopt : std::optional(events[0].finding.cause));
    snapshot.iterations = (on_target ? first_pass_.target : first_pass_.reference).iterations();
    if (!events.empty()) snapshot.evidence = events[0].finding.evidence;
    context_->monitor->listener().on_breakpoint(snapshot);
  }

  OpResult evaluate(const Interpreter& interpreter, ExecutionMode mode) {
    const bool is_target = &interpreter == &first_pass_.target;
    if (is_target) {
      mode.most_iterations = runaway_limit(first_pass_.longest_loop);
      ++first_pass_.target_steps;
    } else {
      for (const int64_t count : interpreter.iterations())
        first_pass_.longest_loop = std::max(first_pass_.longest_loop, count + 1);
    }
    if (!is_target && !target_.ending)
      head_start_.begin(interpreter, first_pass_.target, context_->target);
    try {
      OpResult op_result =
          is_target ? head_start_.evaluate(interpreter, mode) : interpreter.evaluate(mode);
      const bool watched = is_target && !op_result.skipped;
      violation_ = watched ? watch_kernel(*context_, interpreter, op_result,
                                          first_pass_.kernels[interpreter.next()])
                           : Violation();
      return op_result;
    } catch (const DeviceError& error) {
      const Node& node = context_->node(interpreter.next());
      throw DeviceError("{} ({}): {}", node.name, node.type, error.what());
    } catch (const EndlessLoop& endless) {
      if (is_target) throw;
      throw BlockedOp(interpreter.next(), {fact::Omission::Reason::endless_loop, endless.what()});
    } catch (const LimitError& limit) {
      throw BlockedOp(interpreter.next(), {fact::Omission::Reason::stated, limit.what()});
    } catch (const UnsupportedError& lacking) {
      throw BlockedOp(interpreter.next(),
                      {fact::Omission::Reason::unsupported_form, lacking.what()});
    }
  }

  static const OpResult* alive(const std::optional<OpResult>& op_result) {
    return op_result && !op_result->dead ? &*op_result : nullptr;
  }

  void record(NodeId id, const OpResult* on_reference, const OpResult* on_target) {
    if (!on_reference && !on_target) return;
    const bool skipped = (on_reference != nullptr && on_reference->skipped) ||
                         (on_target != nullptr && on_target->skipped);
    if (first_pass_.fates[id] != Fate::skipped)
      first_pass_.fates[id] = skipped ? Fate::skipped : Fate::ran;
    if (skipped) return;
    const Node& node = context_->node(id);
    const auto output = [&](const OpResult* op_result, size_t index) {
      const bool shown =
          op_result && index < op_result->outputs.size() && !op_result->outputs[index].list();
      return shown && !node.implied ? op_result->outputs[index] : Tensor();
    };
    Symptoms symptoms;
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      if (node.outputs[index] == no_value) continue;
      observe(node.outputs[index], output(on_reference, index), output(on_target, index));
      record_tensor(node.outputs[index], output(on_reference, index), output(on_target, index),
                    symptoms);
    }
    if (on_reference && node.control == Control::none) {
      mark_rounding_noise(*context_, id, *on_reference, latest_, first_pass_.is_noise);
    }
    if (on_reference) first_pass_.parts.follow(id, *on_reference, *context_->reference.backend);
    if (on_target) find_events(id, on_reference, *on_target, symptoms);
  }

  // What a wrong kernel gives, and all that follows from it, says nothing of the format.
  void find_events(NodeId id, const OpResult* on_reference, const OpResult& on_target,
                   const Symptoms& symptoms) {
    const Node& node = context_->node(id);
    const bool wrong = violation_.evidence.has_value();
    if (wrong) record_violation(id, on_target, *violation_.evidence);
    const auto is_spoilt = [&](ValueId input) { return spoilt_[input]; };
    if (wrong || (first_pass_.wrong_result &&
                  std::ranges::any_of(reads_of(context_->graph(), node), is_spoilt))) {
      for (const ValueId output : node.outputs) {
        if (output != no_value) spoilt_[output] = true;
      }
      return;
    }
    if (node.control == Control::none) find_range_events(id, on_target, symptoms);
    if (on_reference) find_disagreements(id, *on_reference, on_target, symptoms);
  }

  // Empty if a recording lacks one of them.
  std::optional<double> drift_of_inputs(NodeId id) const {
    double worst = 0;
    for (ValueId input : reads_of(context_->graph(), context_->node(id))) {
      input = behind_views(context_->graph(), input);
      if (context_->program->given(input) != nullptr) continue;
      if (is_hole(*context_, input) || !paired_[input]) return std::nullopt;
      worst = std::max(worst, latest_[input].drift);
    }
    return worst;
  }

  void observe(ValueId id, const Tensor& on_reference, const Tensor& on_target) const {
    if (!context_->taps.every_result || (!on_reference && !on_target)) return;
    Observation seen{id, (on_reference ? first_pass_.reference : first_pass_.target).iterations()};
    if (on_reference) seen.reference = on_reference.download();
    if (on_target && !is_hole(*context_, id)) seen.target = on_target.download();
    context_->taps.every_result(seen);
  }

  void record_tensor(ValueId id, const Tensor& on_reference, const Tensor& on_target,
                     Symptoms& symptoms) {
    if (!on_reference && !on_target) return;
    // A tensor with no partner is compared with itself, for its statistics.
    const Array reference = download_as_stored(on_reference ? on_reference : on_target);
    const Array target = download_as_stored(on_target ? on_target : on_reference);
    const Comparison& now = latest_[id] = compare(*context_->threads, reference, target);
    TensorReport& report = first_pass_.tensors[id];
    report.name = context_->graph().values[id].name;
    if (on_reference || !report.reference) report.shape = reference.shape;
    if (on_reference) accumulate(report.reference, now.reference);
    report.is_hole = is_hole(*context_, id);
    if (on_target && !report.is_hole) accumulate(report.target, now.target);
    const Statistics expected = on_reference ? now.reference : Statistics();
    symptoms.more_inf |= now.target.inf > expected.inf;
    symptoms.more_nan |= now.target.nan > expected.nan;
    symptoms.vanished |= now.target.zero == target.size() && expected.zero < expected.size();
    if (!on_reference || !on_target) return;

    report.drift = paired_[id] ? std::max(report.drift, now.drift) : now.drift;
    paired_[id] = true;
    if (now.drift > context_->tolerance && !first_pass_.first_drifting_step) {
      first_pass_.first_drifting_step = first_pass_.target_steps - 1;
      Culprit& first =
          first_pass_.first_drift.emplace(site_at(*context_, first_pass_.target, {})).culprit;
      first.evidence = fact::Unexplained{now.drift};
    }
    if (reference.shape != target.shape) {
      symptoms.reshaped = fact::DriftedShape{target.shape, reference.shape};
    }
  }

  void record_violation(NodeId id, const OpResult& op_result, const fact::Evidence& evidence) {
    for (Closeup& closeup : violation_.closeups)
      closeup.iterations = first_pass_.target.iterations();
    add_event(id, violation_.cause, evidence);
    if (first_pass_.wrong_result) return;
    first_pass_.wrong_step = first_pass_.target_steps - 1;
    Culprit& culprit =
        first_pass_.wrong_result.emplace(site_at(*context_, first_pass_.target, op_result)).culprit;
    culprit.cause = violation_.cause;
    culprit.evidence = evidence;
    culprit.closeups = violation_.closeups;
    const std::optional<double> drift = drift_of_inputs(id);
    if (drift && *drift <= context_->tolerance) culprit.input_drift = drift;
    if (context_->recording_check == nullptr) first_pass_.wrong_result->results = op_result.outputs;
    const ValueId output = context_->node(id).outputs[violation_.output];
    if (output == no_value || is_hole(*context_, output)) return;
    const Comparison& now = latest_[output];
    culprit.tensor = {context_->graph().values[output].name,
                      op_result.outputs[violation_.output].shape(), now.reference, now.target,
                      now.drift};
  }

  void find_range_events(NodeId id, const OpResult& op_result, const Symptoms& symptoms) {
    const Node& node = context_->node(id);
    RangeEvidence evidence = evidence_of_rounding(*context_, id, op_result, Underflows::total);
    const bool inherited = std::ranges::any_of(node.inputs, [&](ValueId read) {
      const ValueId input = behind_views(context_->graph(), read);
      return input != no_value && latest_[input].target.nan > latest_[input].reference.nan;
    });
    const bool unexplained = ((symptoms.more_inf || symptoms.more_nan) && !evidence.overflow) ||
                             (symptoms.vanished && !evidence.underflow);
    // Once NaN has spread, running every later op a third time would tell nothing.
    if (unexplained && !inherited && node.role != Role::move) {
      try {
        add_inner_evidence(*context_, id, op_result, Underflows::total, evidence);
      } catch (const LimitError& limit) {
        throw BlockedOp(id, {fact::Omission::Reason::stated, limit.what()});
      }
    }
    add_event(id, Cause::overflow, evidence.overflow);
    add_event(id, Cause::underflow, evidence.underflow);
  }

  void find_disagreements(NodeId id, const OpResult& on_reference, const OpResult& on_target,
                          const Symptoms& symptoms) {
    const Node& node = context_->node(id);
    const Control control = node.control;
    // The branch that is implied in a While only follows the loop's own test.
    if (node.implied && control == Control::branch) return;
    if (control == Control::none && !std::ranges::equal(on_reference.outputs, on_target.outputs, {},
                                                        &Tensor::is_dead, &Tensor::is_dead)) {
      // One branch has a Switch for each value that enters it.
      if (split_predicates_.insert(node.inputs.back()).second)
        add_event(id, Cause::rounding, fact::PathSplit::other_branch);
    } else if (on_reference.choice != on_target.choice && control == Control::branch) {
      add_event(id, Cause::rounding, fact::PathSplit::other_branch);
    } else if (on_reference.choice != on_target.choice) {
      add_event(id, Cause::rounding,
                on_target.choice == 0 ? fact::PathSplit::leaves_loop_early
                                      : fact::PathSplit::stays_in_loop);
    } else if (control == Control::none && std::ranges::equal(on_reference.inputs, on_target.inputs,
                                                              {}, &Tensor::shape, &Tensor::shape)) {
      add_event(id, Cause::rounding, symptoms.reshaped);
    }
  }

  void add_event(NodeId id, Cause cause, const std::optional<fact::Evidence>& evidence) {
    if (!evidence) return;
    first_pass_.events.push_back({first_pass_.target_steps - 1,
                                  id,
                                  {context_->op_name(id), cause, Effect::harmless,
                                   first_pass_.target.iterations(), *evidence},
                                  first_pass_.target.position()});
  }

  const RunContext* context_;
  FirstPass first_pass_;
  Side target_{&first_pass_.target, context_->target};
  HeadStart head_start_;
  std::vector<Comparison> latest_;  // of each value, in the iteration now running
  std::vector<bool> paired_;
  std::vector<bool> spoilt_;  // by a wrong kernel, there or before
  std::set<ValueId> split_predicates_;
  std::set<std::pair<NodeId, Cause>> looked_at_;
  Violation violation_;  // of the step just evaluated
};

}  // namespace

FirstPass run_first_pass(const RunContext& context) { return FirstPassRunner(context).run(); }

}  // namespace opdiff
