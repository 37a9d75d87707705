#include "locate/conversion_fault.h"

#include <ranges>

#include "compare/judge.h"
#include "compare/quantiser_flips.h"
#include "kernel_check/recording_check.h"
#include "locate/departure.h"
#include "observe/closeups.h"

namespace opdiff {
namespace {

// D(k) is the outputs' drift when the first k paired results are the converted graph's, in FP64,
// and the original goes on from them.
class ConversionSearch {
 public:
  ConversionSearch(const RunContext& context, const FirstPass& first_pass, const Original& original)
      : context_(&context), first_pass_(&first_pass), original_(&original) {
    for (const Instruction& instruction : context.program->main().instructions) {
      for (const ValueId id : context.node(instruction.node).outputs) {
        if (!original.counterparts->values.contains(id)) continue;
        const bool is_output = std::ranges::count(context.program->outputs(), id) > 0;
        if (is_output || first_pass.tensors[id].is_paired) paired_.push_back(id);
      }
    }
  }

  const ValueIds& paired() const { return paired_; }

  double drift_at(size_t count, double tolerance) const {
    Feeds cut;
    for (const ValueId id : std::span(paired_).first(count)) cut[counterpart(id)] = {};
    const ValueIds frontier = reaching(
        Program(original_->program.graph(), original_->program.outputs(), with_feeds(cut)), count);
    const Program head = context_->program->span(frontier, {});
    Interpreter converted(head);
    if (!context_->finish(converted, context_->reference)) return infinite_drift;
    Backend& backend = *context_->reference.backend;
    for (const ValueId id : frontier) {
      const Tensor x = converted.value(id, backend);
      if (!x) return infinite_drift;
      cut[counterpart(id)] = real_array(*original_->counterparts, id, x.download());
    }
    Program tail = original_->program.span(original_->program.outputs(), cut);
    // An output may itself be among them.
    for (const ValueId id : frontier) tail.feed(counterpart(id), cut.at(counterpart(id)));
    Interpreter rest(tail);
    if (!context_->finish(rest, context_->reference)) return infinite_drift;
    Interpreter ending = first_pass_->reference;
    for (const ValueId id : context_->program->outputs())
      ending.replace(id, rest.value(counterpart(id), backend));
    return relative_drift(judge_outputs(*context_, *first_pass_, first_pass_->reference, ending),
                          tolerance);
  }

  // The original's tensor and the converted graph's, both in FP64.
  std::vector<Closeup> closeups(ValueId id) const {
    const auto result_of = [&](const Program& whole, ValueId output) {
      const Program part = whole.span({output}, {});
      Interpreter interpreter(part);
      context_->finish(interpreter, context_->reference);
      return interpreter.value(output, *context_->reference.backend);
    };
    const Tensor on_reference = result_of(original_->program, counterpart(id));
    const Tensor on_target = result_of(*context_->program, id);
    if (!on_reference || !on_target) return {};
    const Array right = on_reference.download();
    Closeup closeup = build_closeup(*context_->threads, right,
                                    real_array(*original_->counterparts, id, on_target.download()),
                                    error_rule_for(Cause::conversion, right, context_->tolerance));
    closeup.tensor = context_->graph().values[id].name;
    closeup.format = context_->target.numerics(context_->graph().values[id].producer).label;
    return {closeup};
  }

 private:
  ValueId counterpart(ValueId id) const { return original_->counterparts->values.at(id); }

  Feeds with_feeds(Feeds feeds) const {
    feeds.insert(original_->program.feeds().begin(), original_->program.feeds().end());
    return feeds;
  }

  // Those of the first `count` that the rest of the original reads, or gives.
  ValueIds reaching(const Program& tail, size_t count) const {
    std::set<ValueId> read(tail.outputs().begin(), tail.outputs().end());
    for (const Instruction& instruction : tail.main().instructions) {
      for (const ValueId id : reads_of(tail.graph(), tail.graph().nodes[instruction.node]))
        read.insert(id);
    }
    ValueIds frontier;
    std::ranges::copy_if(std::span(paired_).first(count), std::back_inserter(frontier),
                         [&](ValueId id) { return read.contains(counterpart(id)); });
    return frontier;
  }

  const RunContext* context_;
  const FirstPass* first_pass_;
  const Original* original_;
  ValueIds paired_;  // in the order of the run
};

// The ops that lead to a result from the nearest paired ones, but for Casts that change nothing.
std::vector<NodeId> ops_behind(const RunContext& context, const ValueIds& paired, ValueId last) {
  Feeds known;
  for (const ValueId id : paired) known[id] = {};
  std::vector<NodeId> nodes = context.program->span({last}, known).nodes();
  std::erase_if(nodes, [&](NodeId id) {
    const Node& node = context.node(id);
    return node.implied ||
           (node.kind == OpKind::cast && context.graph().holds_floats(node.inputs[0]) &&
            context.graph().holds_floats(node.outputs[0]));
  });
  if (nodes.empty()) nodes.push_back(context.graph().values[last].producer);
  return nodes;
}

// A constant may come through a Cast, or through the read of a variable.
const AlteredConstant* changed_constant(const Graph& graph, const Counterparts& counterparts,
                                        const Node& node) {
  const AlteredConstant* found = nullptr;
  for (ValueId id : node.inputs) {
    while (id != no_value && graph.values[id].producer != no_node &&
           graph.nodes[graph.values[id].producer].kind == OpKind::cast)
      id = graph.nodes[graph.values[id].producer].inputs[0];
    if (!counterparts.constants.contains(id)) continue;
    if (found == nullptr || found->cause != Cause::conversion)
      found = &counterparts.constants.at(id);
  }
  return found;
}

using Difference = fact::ConversionFault::Difference;

// Names the op and the cause.
Difference explain(const RunContext& context, const Counterparts& counterparts,
                   const std::vector<NodeId>& span, CulpritSite& site) {
  Culprit& culprit = site.culprit;
  const auto conclude = [&](NodeId id, Cause cause, Difference difference) {
    site.node = id;
    culprit.op = context.op_name(id);
    culprit.cause = cause;
    return difference;
  };
  for (const NodeId id : span) {
    if (const AlteredConstant* altered =
            changed_constant(context.graph(), counterparts, context.node(id)))
      return conclude(id, altered->cause, altered->change);
  }
  // Of several new ops the earlier ones only prepare, as for a clamp.
  for (const NodeId id : std::views::reverse(span)) {
    if (const auto difference = counterparts.difference_of(context.node(id).name))
      return conclude(id, Cause::conversion, *difference);
  }
  return conclude(span.back(), Cause::rounding, fact::CoarseConstants());
}

CulpritSite locate_by_names(const RunContext& context, const FirstPass& first_pass,
                            const Original& original, double drift, double tolerance) {
  const ConversionSearch search(context, first_pass, original);
  if (search.paired().empty())
    throw InputError("no op of the model has a counterpart in the original");
  const double threshold = std::min(std::max(tolerance, std::min(0.5, drift / 2)), 0.99 * drift);
  size_t sound = 0;
  size_t broken = search.paired().size();
  CulpritSite site{.is_in_file = true};
  Culprit& culprit = site.culprit;
  culprit.drift_after = drift;
  while (broken - sound > 1) {
    const size_t middle = (sound + broken) / 2;
    StageTimer replay(*context.monitor, Stage::replay, middle);
    const double now = replay.note_drift(search.drift_at(middle, tolerance));
    (now > threshold ? broken : sound) = middle;
    (now > threshold ? culprit.drift_after : culprit.drift_before) = now;
  }
  const ValueId last = search.paired()[sound];
  const std::vector<NodeId> span = ops_behind(context, search.paired(), last);
  fact::ConversionFault fault{explain(context, *original.counterparts, span, site)};
  culprit.dominates = culprit.drift_after >= 2 * culprit.drift_before;
  if (!culprit.dominates) fault.build_up = {culprit.drift_before, culprit.drift_after};
  culprit.evidence = std::move(fault);
  for (const NodeId id : span) {
    if (span.size() > 1) culprit.span.push_back(context.node(id).name);
  }
  culprit.tensor = first_pass.tensors[last];
  culprit.closeups = search.closeups(last);
  const auto& steps = context.program->main().instructions;
  const auto step =
      std::ranges::find_if(steps, [&](const Instruction& x) { return x.node >= site.node; });
  site.position = {0, step - steps.begin()};
  return site;
}

Format narrowest_constant(const Graph& graph) {
  Format narrowest = Format::fp32;
  for (const Value& value : graph.values) {
    if (value.constant && is_float(value.dtype))
      narrowest = std::min(narrowest, format_of(value.dtype));
  }
  return narrowest;
}

// A converter may approximate an op, and the first such op need not be the one that does the harm.
constexpr double harmless_share = 0.01;

}  // namespace

CulpritSite locate_conversion_fault(const RunContext& context, const FirstPass& first_pass,
                                    const Original& original, double drift, double tolerance) {
  CulpritSite site = locate_by_names(context, first_pass, original, drift, tolerance);
  // Names tell nothing inside a long span, nor where a fault that is in every layer begins.
  constexpr size_t longest_telling_span = 8;
  const bool is_told = site.culprit.span.size() <= longest_telling_span && site.culprit.dominates;
  if (is_told || site.culprit.cause != Cause::conversion || has_quantisers(*context.program))
    return site;
  const ValuePairs paired = pair_by_value(
      context, original.program, narrowest_constant(context.graph()), harmless_share * tolerance);
  ValueIds wrong = context.program->outputs();
  std::erase_if(wrong, [&](ValueId id) { return paired.pairs.contains(id); });
  if (wrong.empty() || paired.pairs.empty()) return site;
  CulpritSite first = locate_departure(context, original.program.graph(), paired, wrong);
  if (first.node == site.node) return site;
  if (const AlteredConstant* altered =
          changed_constant(context.graph(), *original.counterparts, context.node(first.node)))
    first.culprit.evidence = fact::ConversionFault{altered->change};
  first.culprit.drift_after = drift;
  return first;
}

}  // namespace opdiff
