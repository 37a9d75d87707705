#include "locate/culprit_tensors.h"

#include "kernel_check/recording_check.h"
#include "observe/closeups.h"
#include "observe/snapshot.h"
#include "tensor/primitives.h"

namespace opdiff {
namespace {

struct Visit {
  Tensors stored;  // its inputs, before the op converts them
  OpResult step;
};

// Empty if this side never comes to the culprit.
std::optional<Visit> visit_culprit(const RunContext& context, const ExecutionMode& mode,
                                   const CulpritSite& site) {
  Interpreter interpreter(*context.program);
  std::optional<Visit> visit;
  try {
    if (context.run_to(site.position, interpreter, mode)) return visit;
    if (interpreter.done() || interpreter.next() != site.node) return visit;
    const Tensors stored = interpreter.inputs(*mode.backend);
    visit = {stored, {stored}};
    visit->step = interpreter.evaluate(mode);
    // A faulty kernel may not fail a second time.
    if (mode.plan != nullptr && !site.results.empty()) visit->step.outputs = site.results;
  } catch (const OpError&) {
    // The culprit fails on this side, and its inputs tell why.
    return visit;
  }
  return visit;
}

using Observations = std::map<ValueId, Observation>;

void add_visit(const RunContext& context, const CulpritSite& site, const Visit& visit,
               std::optional<Array> Observation::* member, Observations& all) {
  const Graph& graph = context.graph();
  const auto keep = [&](const ValueIds& ids, const Tensors& tensors) {
    for (size_t index = 0; index < std::min(ids.size(), tensors.size()); ++index) {
      const Tensor& x = tensors[index];
      if (!x || x.list() || context.program->given(ids[index]) != nullptr) continue;
      // What comes from outside the loops keeps the name that it has there.
      const bool outermost = graph.find(graph.values[ids[index]].name) == ids[index];
      Observation& seen = all[ids[index]];
      seen.id = ids[index];
      seen.iterations = outermost ? Ints() : site.culprit.iterations;
      seen.*member = x.download();
    }
  };
  const Node& node = context.node(site.node);
  if (node.control == Control::none) keep(node.inputs, visit.stored);
  keep(node.outputs, visit.step.outputs);
}

void add_recorded(const RunContext& context, const Recording& recording, NodeId last,
                  Observations& all) {
  ValueIds ids = context.node(last).outputs;
  for (const NodeId id : span_of(*context.program, recording, last)) {
    const ValueIds reads = reads_of(context.graph(), context.node(id));
    ids.insert(ids.end(), reads.begin(), reads.end());
  }
  for (const ValueId id : ids) {
    if (!recording.contains(id)) continue;
    all[id].id = id;
    all[id].target = recording.at(id);
  }
}

void show_snapshot(OpSnapshot snapshot, const Culprit& culprit, const RunContext& context) {
  snapshot.op = culprit.op;
  snapshot.iterations = culprit.iterations;
  snapshot.evidence = culprit.evidence;
  context.monitor->listener().on_culprit(snapshot);
}

// The culprit's results were given: it is an input, or an op that opdiff cannot compute.
void revisit_given(const RunContext& context, Culprit& culprit) {
  const std::optional<ValueId> id = context.graph().find(culprit.op.name);
  const Array* given = id ? context.program->given(*id) : nullptr;
  if (given != nullptr) {
    culprit.closeups = {
        build_closeup(*context.threads, *given, *given, error_rule_for(Cause::invalid, *given, 0))};
    culprit.closeups[0].tensor = culprit.op.name;
  }
  if (!context.taps.shows_culprit) return;
  show_snapshot(id && given ? snapshot_of_given(context, *id) : OpSnapshot{.cause = culprit.cause},
                culprit, context);
}

}  // namespace

void collect_culprit_tensors(const RunContext& context, const Recording* recording,
                             CulpritSite& site) {
  const Taps& taps = context.taps;
  Culprit& culprit = site.culprit;
  if (site.node == no_node) return revisit_given(context, culprit);
  if (!culprit.closeups.empty() && !taps.culprit_tensors && !taps.shows_culprit) return;
  const std::optional<Visit> on_reference = visit_culprit(context, context.reference, site);
  const std::optional<Visit> on_target = visit_culprit(context, context.target, site);
  const OpResult* reference_result = on_reference ? &on_reference->step : nullptr;
  if (culprit.closeups.empty() && on_target) {
    culprit.closeups = closeups_of(context, site.node, culprit.cause, culprit.iterations,
                                   reference_result, on_target->step);
  }
  if (taps.shows_culprit) {
    show_snapshot(snapshot_of(context, site.node, reference_result,
                              on_target ? &on_target->step : nullptr, culprit.cause),
                  culprit, context);
  }
  if (!taps.culprit_tensors) return;
  Observations all;
  if (on_reference) add_visit(context, site, *on_reference, &Observation::reference, all);
  if (recording != nullptr) {
    add_recorded(context, *recording, site.node, all);
  } else if (on_target) {
    add_visit(context, site, *on_target, &Observation::target, all);
  }
  for (const auto& [id, seen] : all) taps.culprit_tensors(seen);
}

}  // namespace opdiff
