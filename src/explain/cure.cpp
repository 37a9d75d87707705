#include "explain/cure.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "compare/judge.h"
#include "core/text.h"
#include "explain/keep_patterns.h"
#include "observe/tolerance.h"

namespace opdiff {
namespace {

using Nodes = std::set<NodeId>;

std::string advice_for(Cause cause, Format format) {
  const bool narrow_range = format == Format::fp16;
  switch (cause) {
    case Cause::overflow:
      return narrow_range ? "Keep these values in FP32 until they are small again, scale them down "
                            "before this op, or use BF16. FP16 ends at 65504."
                          : fmt::format("Scale these values down. {} ends at {}.",
                                        uppercase(name_of(format)), number(traits(format).largest));
    case Cause::underflow:
      return narrow_range ? "Keep these values in FP32, scale them up, or use BF16. FP16 loses "
                            "digits below 6.1e-5, and all of them below 3e-8."
                          : "Scale the values up, or work with their logarithms.";
    case Cause::cancellation:
      return "Subtract before rounding: centre the values first, or keep more digits from this op "
             "to the subtraction.";
    case Cause::rounding: return "Give this op, and those that use its result, more digits.";
    case Cause::wrong_result:
      return "The kernel is at fault, not the precision. `opdiff doctor` tests the GPU for known "
             "faults; try another cuBLAS or driver.";
    case Cause::layout:
      return "Look for a transpose that is missing, or one too many, at this op; or dump the "
             "tensor "
             "in the graph's order.";
    default: return "No precision cures this: correct the model or its input.";
  }
}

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

struct Trial {
  Policy policy;
  std::vector<std::string> flags;
};

std::vector<Trial> trials_for(const RunContext& context, const FirstPass& first_pass,
                              const CulpritSite& site, const Policy& policy, Format format) {
  std::vector<Trial> trials;
  if (policy.accumulator == Format::fp16) {
    trials.push_back({policy, {"--accumulate", "fp32"}});
    trials.back().policy.accumulator = Format::fp32;
  }
  const Cause cause = site.culprit.cause;
  const bool range = cause == Cause::overflow || cause == Cause::underflow;
  const Chooser chooser(context, first_pass, format);
  for (Nodes& nodes : range ? chooser.for_range(site) : chooser.for_rounding(site)) {
    std::erase_if(nodes, [&](NodeId id) {
      return context.node(id).control != Control::none ||
             context.target.numerics(id).label.value_or(Format::fp32) >= Format::fp32;
    });
    Trial trial{policy};
    for (const std::string& pattern : keep_patterns(context.graph(), nodes)) {
      trial.policy.keep_fp32.push_back(pattern);
      trial.flags.insert(trial.flags.end(), {"--keep-fp32", pattern});
    }
    const bool repeats = !trials.empty() && trials.back().flags == trial.flags;
    if (!trial.flags.empty() && !repeats) trials.push_back(trial);
  }
  // The other 16-bit format has more range, or more digits.
  if (format == (range ? Format::fp16 : Format::bf16)) {
    const Format other = range ? Format::bf16 : Format::fp16;
    trials.push_back({policy, {"--precision", std::string(name_of(other))}});
    trials.back().policy.precision = other;
  }
  return trials;
}

}  // namespace

Cure find_cure(const RunContext& context, const FirstPass& first_pass, const CulpritSite& site,
               const Policy& policy, std::optional<double> tolerance) {
  if (site.is_in_file) {
    return {
        "The file itself differs from its original here, in any precision. Convert again with this "
        "op left as it was; `opdiff fix` on the original does so."};
  }
  if (context.recording_check != nullptr && site.culprit.cause == Cause::wrong_result) {
    return {
        "The runtime does not compute what the graph says, in the precision stated. If it was "
        "meant to use a lower one, say so with --precision. Else try another version or "
        "kernel; --trace FILE packs this case for a bug report."};
  }
  if (!is_of_precision(site.culprit.cause)) return {advice_for(site.culprit.cause, Format::fp64)};
  const Format format = context.target.numerics(site.node).label.value_or(Format::fp32);
  Cure cure{advice_for(site.culprit.cause, format)};
  if (!site.culprit.dominates && site.culprit.cause == Cause::rounding) {
    cure.advice =
        "Use a finer format for much of the model, or set --tolerance if this drift will do.";
    if (site.culprit.amplifier)
      cure.advice = fmt::format(
          "Give all the ops that lead to {} more digits; `opdiff fix` finds which must have them.",
          site.culprit.amplifier->name);
  }
  // A recording cannot be run again.
  if (context.recording_check != nullptr) return cure;
  for (const Trial& trial : trials_for(context, first_pass, site, policy, format)) {
    const Plan plan = make_plan(*context.program, trial.policy);
    RunContext changed = context;
    changed.target.plan = &plan;
    changed.tolerance =
        tolerance.value_or(default_tolerance(narrowest_format(*context.program, plan)));
    Interpreter interpreter(*context.program);
    try {
      if (!changed.finish(interpreter, changed.target, "Trying a cure")) continue;
    } catch (const LimitError&) {
      // The diagnosis stands without a cure.
      continue;
    }
    const std::vector<OutputReport> outputs =
        judge_outputs(changed, first_pass, first_pass.reference, interpreter);
    if (std::ranges::all_of(outputs, &OutputReport::is_sound)) {
      cure.flags = trial.flags;
      cure.drift = worst_drift(outputs);
      break;
    }
  }
  return cure;
}

}  // namespace opdiff
