#include "verdict/scene.h"

#include "verdict/audit.h"
#include "verdict/closeups.h"
#include "verdict/statistics.h"

namespace opdiff {
namespace {

constexpr size_t most_exhibited_elements = 100;

Exhibit exhibit(const Experiment& experiment, ValueId id, const Tensor& ours, const Tensor& theirs,
                std::optional<Cause> cause) {
  const auto on_host = [](const Tensor& x) -> std::optional<Array> {
    if (!x || x.list()) return std::nullopt;
    return aligned(widened(x.backend(), x)).download();
  };
  const bool is_given = experiment.program->given(id) != nullptr;
  Exhibit shown{{experiment.graph().values[id].name},
                on_host(ours),
                on_host(!is_given && is_hole(experiment, id) ? Tensor() : theirs)};
  ThreadPool& threads = *experiment.threads;
  if (shown.reference) shown.report.reference = summarise(threads, *shown.reference);
  if (shown.target) shown.report.target = summarise(threads, *shown.target);
  if (!shown.reference || !shown.target) return shown;
  shown.report.drift = compare(threads, *shown.reference, *shown.target).drift;
  // Infinities come first anyway, and the op's inputs may have none.
  const Standard standard =
      standard_for(cause && cause != Cause::overflow ? *cause : Cause::rounding, *shown.reference,
                   experiment.tolerance);
  shown.worst =
      tally(threads, *shown.reference, *shown.target, standard, most_exhibited_elements).worst;
  return shown;
}

}  // namespace

Scene scene_of(const Experiment& experiment, NodeId id, const Step* ours, const Step* theirs,
               std::optional<Cause> cause) {
  const auto exhibits = [&](const ValueIds& ids, Tensors Step::* member) {
    std::vector<Exhibit> all;
    for (size_t index = 0; index < ids.size(); ++index) {
      const auto of = [&](const Step* step) {
        return step && index < (step->*member).size() ? (step->*member)[index] : Tensor();
      };
      all.push_back(ids[index] == no_value
                        ? Exhibit()
                        : exhibit(experiment, ids[index], of(ours), of(theirs), cause));
    }
    return all;
  };
  const Node& node = experiment.node(id);
  Scene scene{.op = experiment.op_name(id), .cause = cause};
  if (node.control == Control::none) scene.inputs = exhibits(node.inputs, &Step::inputs);
  scene.results = exhibits(node.outputs, &Step::outputs);
  return scene;
}

Scene scene_of_given(const Experiment& experiment, ValueId id) {
  const Tensor x(*experiment.reference.backend, *experiment.program->given(id));
  return {.cause = Cause::invalid, .results = {exhibit(experiment, id, x, x, Cause::invalid)}};
}

}  // namespace opdiff
