#include "explain/cure.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "compare/clamps.h"
#include "compare/judge.h"
#include "explain/keep_patterns.h"
#include "observe/tolerance.h"

namespace opdiff {
namespace {

using Nodes = std::set<NodeId>;

// Picks sets of ops that may be worth keeping in FP32.
class Chooser {
 public:
  Chooser(const RunContext& context, const FirstPass& first_pass, Format format)
      : context_(&context), first_pass_(&first_pass), largest_(traits(format).largest) {}

  std::vector<Nodes> for_range(const CulpritSite& site) const {
    Nodes all{site.node};
    for (const Event& event : first_pass_->events) {
      if (event.finding.effect != Effect::harmless) all.insert(event.node);
    }
    // Once NaN has spread, later overflows make no findings, but the reference shows them coming.
    for (const NodeId id : context_->program->nodes()) {
      const auto large = [&](ValueId value) { return is_large(value) && !is_mask(value); };
      if (id > site.node && std::ranges::any_of(node(id).outputs, large)) all.insert(id);
    }
    const bool small_too = site.culprit.cause == Cause::underflow;
    return {with_readers({site.node}, small_too), with_readers(all, small_too)};
  }

  std::vector<Nodes> for_rounding(const CulpritSite& site) const {
    // A few ops kept would only hold a slow build-up just under the tolerance.
    if (!site.culprit.dominates && site.amplifier == no_node) return {};
    const Nodes path = between(site.node, site.amplifier == no_node ? site.node : site.amplifier);
    const Nodes near = with_producers(path);
    return {path, near, with_producers(with_producers(near))};
  }

  Nodes around_rounding(const CulpritSite& site) const {
    const Nodes path = between(site.node, site.amplifier == no_node ? site.node : site.amplifier);
    Nodes near = with_producers(path);
    for (const NodeId id : context_->program->nodes()) {
      if (reads_from(id, path, [](ValueId) { return true; })) near.insert(id);
    }
    return near;
  }

 private:
  const Node& node(NodeId id) const { return context_->node(id); }

  bool is_large(ValueId id) const {
    if (!context_->graph().holds_floats(id)) return false;
    return first_pass_->tensors[id].reference.value_or(Statistics()).magnitude() > largest_;
  }

  bool is_mask(ValueId id) const {
    const Statistics values = first_pass_->tensors[id].reference.value_or(Statistics());
    return values.min <= -1e9 && values.max <= largest_;
  }

  bool is_small(ValueId id) const {
    const TensorReport& tensor = first_pass_->tensors[id];
    return tensor.reference && tensor.target && tensor.target->zero > tensor.reference->zero;
  }

  bool reads_from(NodeId id, const Nodes& nodes, const std::function<bool(ValueId)>& counts) const {
    return std::ranges::any_of(node(id).inputs, [&](ValueId value) {
      return value != no_value && nodes.contains(context_->graph().values[value].producer) &&
             counts(value);
    });
  }

  // An op that reads a value which does not fit would lose it again.
  Nodes with_readers(Nodes nodes, bool small_too) const {
    const auto unfit = [&](ValueId id) { return is_large(id) || (small_too && is_small(id)); };
    for (const NodeId id : context_->program->nodes()) {
      if (reads_from(id, nodes, unfit)) nodes.insert(id);
    }
    return nodes;
  }

  Nodes with_producers(const Nodes& nodes) const {
    Nodes result = nodes;
    for (const NodeId id : nodes) {
      for (const ValueId input : node(id).inputs) {
        if (context_->graph().holds_floats(input)) {
          result.insert(context_->graph().values[input].producer);
        }
      }
    }
    result.erase(no_node);
    return result;
  }

  Nodes between(NodeId first, NodeId last) const {
    Nodes after{first};
    for (const NodeId id : context_->program->nodes()) {
      if (reads_from(id, after, [](ValueId) { return true; })) after.insert(id);
    }
    Nodes path{first, last};
    for (const NodeId id : std::views::reverse(after)) {
      if (!path.contains(id)) continue;
      for (const NodeId producer : with_producers({id})) {
        if (after.contains(producer)) path.insert(producer);
      }
    }
    return path;
  }

  const RunContext* context_;
  const FirstPass* first_pass_;
  double largest_;
};

fact::Step step_for_wrong_result(const Graph& graph) {
  if (graph.framework != Framework::pytorch) return fact::Step::change_runtime;
  return graph.is_compiled ? fact::Step::report_compiler : fact::Step::report_kernel;
}

Policy changed_policy(Policy policy, const OptionChange& change) {
  if (change.precision) policy.precision = change.precision;
  policy.accumulator = change.accumulator.value_or(policy.accumulator);
  policy.keep_fp32.insert(policy.keep_fp32.end(), change.keep_fp32.begin(), change.keep_fp32.end());
  return policy;
}

double usual_tolerance(const RunContext& context, const Policy& policy, const Plan& plan) {
  if (policy.recipe) return context.tolerance;
  return default_tolerance(narrowest_format(*context.program, plan));
}

std::vector<OptionChange> trials_for(const RunContext& context, const FirstPass& first_pass,
                                     const CulpritSite& site, const Policy& policy, Format format) {
  std::vector<OptionChange> trials;
  if (policy.accumulator == Format::fp16) trials.push_back({.accumulator = Format::fp32});
  const Cause cause = site.culprit.cause;
  const bool range = cause == Cause::overflow || cause == Cause::underflow;
  const Chooser chooser(context, first_pass, format);
  for (Nodes& nodes : range ? chooser.for_range(site) : chooser.for_rounding(site)) {
    std::erase_if(nodes, [&](NodeId id) {
      return context.node(id).control != Control::none ||
             context.target.numerics(id).label.value_or(Format::fp32) >= Format::fp32;
    });
    const OptionChange trial{.keep_fp32 = keep_patterns(context.graph(), nodes)};
    const bool repeats = !trials.empty() && trials.back() == trial;
    if (!trial.keep_fp32.empty() && !repeats) trials.push_back(trial);
  }
  // The other 16-bit format has more range, or more digits.
  if (!policy.recipe && format == (range ? Format::fp16 : Format::bf16))
    trials.push_back({.precision = range ? Format::bf16 : Format::fp16});
  return trials;
}

}  // namespace

std::set<NodeId> ops_around_rounding(const RunContext& context, const FirstPass& first_pass,
                                     const CulpritSite& site) {
  return Chooser(context, first_pass, Format::fp16).around_rounding(site);
}

Cure find_cure(const RunContext& context, const FirstPass& first_pass, const CulpritSite& site,
               const Policy& policy, std::optional<double> tolerance) {
  if (site.is_in_file) return {fact::Step::convert_again};
  if (context.recording_check != nullptr && site.culprit.cause == Cause::wrong_result)
    return {step_for_wrong_result(context.graph())};
  if (!is_of_precision(site.culprit.cause))
    return {fact::UsualCure{site.culprit.cause, Format::fp64}};
  const Format format = context.target.numerics(site.node).label.value_or(Format::fp32);
  Cure cure{fact::UsualCure{site.culprit.cause, format}};
  if (!site.culprit.dominates && site.culprit.cause == Cause::rounding) {
    cure.advice = fact::Step::widen_much;
    if (site.culprit.amplifier) cure.advice = fact::WidenBefore{*site.culprit.amplifier};
  }
  const bool is_clamped = site.culprit.cause == Cause::overflow && find_clamps(context, first_pass);
  if (is_clamped) cure.advice = fact::Step::remove_clamps;
  // A recording cannot be run again.
  if (context.recording_check != nullptr) return cure;
  for (const OptionChange& trial : trials_for(context, first_pass, site, policy, format)) {
    // BF16's wider tolerance would only hide what the clamps cost.
    if (is_clamped && trial.precision) continue;
    const Plan plan = make_plan(*context.program, changed_policy(policy, trial));
    RunContext changed = context;
    changed.target.plan = &plan;
    changed.tolerance = tolerance.value_or(usual_tolerance(context, policy, plan));
    StageTimer timer(*context.monitor, Stage::cure_trial);
    Interpreter interpreter(*context.program);
    try {
      if (!changed.finish(interpreter, changed.target)) continue;
    } catch (const LimitError&) {
      // Another trial may yet fit.
      continue;
    }
    const std::vector<OutputReport> outputs =
        judge_outputs(changed, first_pass, first_pass.reference, interpreter);
    const double drift = timer.note_drift(worst_drift(outputs));
    if (std::ranges::all_of(outputs, &OutputReport::is_sound)) {
      if (is_clamped) cure.advice = fact::UsualCure{site.culprit.cause, format};
      cure.change = trial;
      cure.drift = drift;
      break;
    }
  }
  return cure;
}

}  // namespace opdiff
