#include "verdict/scene.h"

#include "backend/primitives.h"
#include "verdict/audit.h"

namespace opdiff {
namespace {

using Scene = std::map<ValueId, Observation>;

void revisit_side(const Experiment& experiment, const Side& side, const Blame& blame,
                  std::optional<Array> Observation::* member, Scene& scene) {
  Machine machine(*experiment.program);
  const auto keep = [&](const ValueIds& ids, const Tensors& tensors) {
    for (size_t index = 0; index < std::min(ids.size(), tensors.size()); ++index) {
      const Tensor& x = tensors[index];
      if (!x || x.list() || experiment.program->given(ids[index]) != nullptr) continue;
      // What comes from outside the loops keeps the name that it has there.
      const bool outermost =
          experiment.graph().find(experiment.graph().values[ids[index]].name) == ids[index];
      Observation& seen = scene[ids[index]];
      seen.id = ids[index];
      seen.iterations = outermost ? Ints() : machine.iterations();
      seen.*member = x.download();
    }
  };
  try {
    for (; !machine.done() && machine.position() < blame.position; machine.advance(side))
      experiment.show("Tracing", machine);
    if (machine.position() != blame.position) return;
    const Node& node = experiment.node(blame.node);
    if (node.control == Control::none) keep(node.inputs, machine.inputs(*side.backend));
    // A faulty kernel may not fail a second time.
    const bool kept = side.plan != nullptr && !blame.results.empty();
    keep(node.outputs, kept ? blame.results : machine.evaluate(side).outputs);
  } catch (const OpError&) {
    // The culprit fails on this side, and its inputs tell why.
    return;
  }
}

void add_recorded(const Experiment& experiment, const Recording& recording, NodeId last,
                  Scene& scene) {
  ValueIds ids = experiment.node(last).outputs;
  for (const NodeId id : span_of(*experiment.program, recording, last)) {
    const ValueIds reads = reads_of(experiment.graph(), experiment.node(id));
    ids.insert(ids.end(), reads.begin(), reads.end());
  }
  for (const ValueId id : ids) {
    if (!recording.contains(id)) continue;
    scene[id].id = id;
    scene[id].target = recording.at(id);
  }
}

}  // namespace

void revisit_culprit(const Experiment& experiment, const Recording* recording, const Blame& blame,
                     const Observer& observer) {
  if (blame.node == no_node) return;
  Scene scene;
  revisit_side(experiment, experiment.reference, blame, &Observation::reference, scene);
  if (recording != nullptr) {
    add_recorded(experiment, *recording, blame.node, scene);
  } else {
    revisit_side(experiment, experiment.target, blame, &Observation::target, scene);
  }
  for (const auto& [id, seen] : scene) observer(seen);
}

}  // namespace opdiff
