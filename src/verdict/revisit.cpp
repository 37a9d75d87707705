#include "verdict/revisit.h"

#include "backend/primitives.h"
#include "verdict/audit.h"
#include "verdict/closeups.h"
#include "verdict/scene.h"

namespace opdiff {
namespace {

struct Visit {
  Tensors stored;  // its inputs, before the op converts them
  Step step;
};

// Empty if this side never comes to the culprit.
std::optional<Visit> visit_culprit(const Experiment& experiment, const Side& side,
                                   const Blame& blame) {
  Machine machine(*experiment.program);
  std::optional<Visit> visit;
  try {
    for (; !machine.done() && machine.position() < blame.position; machine.advance(side))
      experiment.show("Revisiting", machine);
    if (machine.done() || machine.next() != blame.node) return visit;
    const Tensors stored = machine.inputs(*side.backend);
    visit = {stored, {stored}};
    visit->step = machine.evaluate(side);
    // A faulty kernel may not fail a second time.
    if (side.plan != nullptr && !blame.results.empty()) visit->step.outputs = blame.results;
  } catch (const OpError&) {
    // The culprit fails on this side, and its inputs tell why.
    return visit;
  } catch (const LimitError&) {
    // The verdict stands without the details.
    return visit;
  }
  return visit;
}

using Observations = std::map<ValueId, Observation>;

void add_visit(const Experiment& experiment, const Blame& blame, const Visit& visit,
               std::optional<Array> Observation::* member, Observations& all) {
  const Graph& graph = experiment.graph();
  const auto keep = [&](const ValueIds& ids, const Tensors& tensors) {
    for (size_t index = 0; index < std::min(ids.size(), tensors.size()); ++index) {
      const Tensor& x = tensors[index];
      if (!x || x.list() || experiment.program->given(ids[index]) != nullptr) continue;
      // What comes from outside the loops keeps the name that it has there.
      const bool outermost = graph.find(graph.values[ids[index]].name) == ids[index];
      Observation& seen = all[ids[index]];
      seen.id = ids[index];
      seen.iterations = outermost ? Ints() : blame.culprit.iterations;
      seen.*member = x.download();
    }
  };
  const Node& node = experiment.node(blame.node);
  if (node.control == Control::none) keep(node.inputs, visit.stored);
  keep(node.outputs, visit.step.outputs);
}

void add_recorded(const Experiment& experiment, const Recording& recording, NodeId last,
                  Observations& all) {
  ValueIds ids = experiment.node(last).outputs;
  for (const NodeId id : span_of(*experiment.program, recording, last)) {
    const ValueIds reads = reads_of(experiment.graph(), experiment.node(id));
    ids.insert(ids.end(), reads.begin(), reads.end());
  }
  for (const ValueId id : ids) {
    if (!recording.contains(id)) continue;
    all[id].id = id;
    all[id].target = recording.at(id);
  }
}

void show_scene(Scene scene, const Culprit& culprit, const SceneObserver& observer) {
  scene.op = culprit.op;
  scene.iterations = culprit.iterations;
  scene.summary = culprit.summary;
  observer(scene);
}

// The culprit's results were given: it is an input, or an op that opdiff cannot compute.
void revisit_given(const Experiment& experiment, Culprit& culprit, const SceneObserver& observer) {
  const std::optional<ValueId> id = experiment.graph().find(culprit.op.name);
  const Array* given = id ? experiment.program->given(*id) : nullptr;
  if (given != nullptr) {
    culprit.closeups = {
        tally(*experiment.threads, *given, *given, standard_for(Cause::invalid, *given, 0))};
    culprit.closeups[0].tensor = culprit.op.name;
  }
  if (!observer) return;
  show_scene(id && given ? scene_of_given(experiment, *id) : Scene{.cause = culprit.cause}, culprit,
             observer);
}

}  // namespace

void revisit_culprit(const Experiment& experiment, const Recording* recording, Blame& blame,
                     const Onlookers& onlookers) {
  Culprit& culprit = blame.culprit;
  if (blame.node == no_node) return revisit_given(experiment, culprit, onlookers.scene);
  if (!culprit.closeups.empty() && !onlookers.tensors && !onlookers.scene) return;
  const std::optional<Visit> ours = visit_culprit(experiment, experiment.reference, blame);
  const std::optional<Visit> theirs = visit_culprit(experiment, experiment.target, blame);
  const Step* our_step = ours ? &ours->step : nullptr;
  if (culprit.closeups.empty() && theirs) {
    culprit.closeups = closeups_of(experiment, blame.node, culprit.cause, culprit.iterations,
                                   our_step, theirs->step);
  }
  if (onlookers.scene) {
    show_scene(
        scene_of(experiment, blame.node, our_step, theirs ? &theirs->step : nullptr, culprit.cause),
        culprit, onlookers.scene);
  }
  if (!onlookers.tensors) return;
  Observations all;
  if (ours) add_visit(experiment, blame, *ours, &Observation::reference, all);
  if (recording != nullptr) {
    add_recorded(experiment, *recording, blame.node, all);
  } else if (theirs) {
    add_visit(experiment, blame, *theirs, &Observation::target, all);
  }
  for (const auto& [id, seen] : all) onlookers.tensors(seen);
}

}  // namespace opdiff
