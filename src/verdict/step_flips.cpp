#include "verdict/step_flips.h"

#include "backend/primitives.h"
#include "core/text.h"
#include "verdict/judge.h"
#include "verdict/statistics.h"

namespace opdiff {
namespace {

bool are_neighbours(double a, double b, Encoding encoding) {
  if (!is_small_float(encoding)) return std::abs(a - b) == 1;
  const EncodingTraits& type = traits(encoding);
  const int least = encoding == Encoding::e8m0 ? -type.bias : 1 - type.bias;
  const int exponent = std::max(std::ilogb(std::min(std::abs(a), std::abs(b))), least);
  return std::isfinite(a - b) && std::abs(a - b) == std::ldexp(1, exponent - type.fraction_bits);
}

bool inputs_agree(const Experiment& experiment, const Step& ours, const Step& theirs) {
  return std::ranges::equal(ours.inputs, theirs.inputs, [&](const Tensor& a, const Tensor& b) {
    return !a || compare(*experiment.threads, on_host(a), on_host(b)).drift <= experiment.tolerance;
  });
}

// Gives how many elements it changed.
int64_t follow_flips(const Node& node, const Graph& graph, Step& ours, const Step& theirs) {
  int64_t flips = 0;
  for (size_t index = 0; index < ours.outputs.size(); ++index) {
    Tensor& mine = ours.outputs[index];
    if (!mine || mine.shape() != theirs.outputs[index].shape()) continue;
    const Value& value = graph.values[node.outputs[index]];
    if (is_float(value.dtype) && value.encoding == Encoding::plain) continue;
    const Array right = mine.download();
    const Array given = theirs.outputs[index].download();
    mine = {mine.backend(), generate_array(right.dtype, right.shape, [&](int64_t at) {
              const bool flipped =
                  are_neighbours(right.at<double>(at), given.at<double>(at), value.encoding);
              flips += flipped ? 1 : 0;
              return (flipped ? given : right).at<double>(at);
            })};
  }
  return flips;
}

}  // namespace

void forgive_step_flips(const Experiment& experiment, const Survey& survey, Result& result) {
  const auto quantises = [&](NodeId id) { return experiment.node(id).quantises; };
  if (survey.wrong_result || !survey.failure.empty() ||
      std::ranges::all_of(result.outputs, &OutputReport::is_sound) ||
      std::ranges::none_of(experiment.program->nodes(), quantises))
    return;
  Machine reference(*experiment.program);
  Machine target = reference;
  int64_t flips = 0;
  try {
    while (!reference.done()) {
      if (reference.position() != target.position()) return;
      experiment.show("Following steps", reference);
      Step ours = reference.evaluate(experiment.reference);
      const Step theirs = target.evaluate(experiment.target);
      if (quantises(reference.next()) && !ours.skipped && !theirs.skipped &&
          inputs_agree(experiment, ours, theirs))
        flips += follow_flips(experiment.node(reference.next()), experiment.graph(), ours, theirs);
      reference.commit(ours);
      target.commit(theirs);
    }
  } catch (const OpError&) {
    return;
  }
  std::vector<OutputReport> outputs = judge_outputs(experiment, survey, reference, target);
  if (flips == 0 || !std::ranges::all_of(outputs, &OutputReport::is_sound)) return;
  result.notes.push_back(
      fmt::format("On the target, {} landed on the other side of a quantisation step, from inputs "
                  "that agree. That is no fault, and is left out; with it the drift is {}.",
                  counted(flips, "value"), number(worst_drift(result.outputs))));
  for (OutputReport& output : outputs)
    output.exemption +=
        fmt::format("{}flips between quantisation steps", output.exemption.empty() ? "" : ", nor ");
  result.outputs = std::move(outputs);
}

}  // namespace opdiff
