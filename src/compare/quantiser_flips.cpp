#include "compare/quantiser_flips.h"

#include "compare/judge.h"
#include "tensor/primitives.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

bool are_neighbours(double a, double b, Encoding encoding) {
  if (!encoding || traits(*encoding).is_integer()) return std::abs(a - b) == 1;
  const FormatTraits& type = traits(*encoding);
  const int least = std::ilogb(type.smallest_normal());
  const int exponent = std::max(std::ilogb(std::min(std::abs(a), std::abs(b))), least);
  return std::isfinite(a - b) && std::abs(a - b) == std::ldexp(1, exponent - type.fraction_bits);
}

bool inputs_agree(const RunContext& context, const FirstPass& first_pass, ValueId data,
                  const OpResult& on_reference, const OpResult& on_target) {
  if (first_pass.parts.labels_of(data) &&
      !judge_output(context, first_pass, data, on_reference.inputs[0], on_target.inputs[0])
           .is_sound())
    return false;
  return std::ranges::equal(
      on_reference.inputs, on_target.inputs, [&](const Tensor& a, const Tensor& b) {
        return !a || compare(*context.threads, on_host(a), on_host(b)).drift <= context.tolerance;
      });
}

// Gives how many elements it changed.
int64_t follow_flips(const Node& node, const Graph& graph, OpResult& on_reference,
                     const OpResult& on_target) {
  int64_t flips = 0;
  for (size_t index = 0; index < on_reference.outputs.size(); ++index) {
    Tensor& mine = on_reference.outputs[index];
    if (!mine || mine.shape() != on_target.outputs[index].shape()) continue;
    const Value& value = graph.values[node.outputs[index]];
    if (is_float(value.dtype) && !value.encoding) continue;
    const Array right = mine.download();
    const Array given = on_target.outputs[index].download();
    mine = {mine.backend(), generate_array(right.dtype, right.shape, [&](int64_t at) {
              const bool flipped =
                  are_neighbours(right.at<double>(at), given.at<double>(at), value.encoding);
              flips += flipped ? 1 : 0;
              return (flipped ? given : right).at<double>(at);
            })};
  }
  return flips;
}

void follow_steps(const RunContext& context, const FirstPass& first_pass, RunReport& result) {
  Interpreter reference(*context.program);
  Interpreter target = reference;
  int64_t flips = 0;
  const auto follow = [&](PairedStep& step) {
    const Node& node = context.node(step.node);
    if (!node.quantises || !step.reference || !step.target || step.reference->skipped ||
        step.target->skipped)
      return;
    if (inputs_agree(context, first_pass, node.inputs[0], *step.reference, *step.target))
      flips += follow_flips(node, context.graph(), *step.reference, *step.target);
  };
  Side exact{&reference, context.reference};
  Side rounded{&target, context.target};
  drive(*context.monitor, exact, rounded, Parting::ends_run, {.visit = follow});
  if (!reference.done()) return;
  std::vector<OutputReport> outputs = judge_outputs(context, first_pass, reference, target);
  if (flips == 0 || !std::ranges::all_of(outputs, &OutputReport::is_sound)) return;
  result.notes.emplace_back(fact::QuantiserFlips{flips, worst_drift(result.outputs)});
  for (OutputReport& output : outputs)
    output.exemptions.emplace_back(fact::Leniency::quantiser_flips);
  result.outputs = std::move(outputs);
}

}  // namespace

bool forgive_quantiser_flips(const RunContext& context, const FirstPass& first_pass,
                             RunReport& result) {
  const auto quantises = [&](NodeId id) { return context.node(id).quantises; };
  if (first_pass.wrong_result || first_pass.failure ||
      std::ranges::all_of(result.outputs, &OutputReport::is_sound) ||
      std::ranges::none_of(context.program->nodes(), quantises))
    return true;
  return context.monitor->attempt(Stage::quantiser_flips,
                                  [&] { follow_steps(context, first_pass, result); });
}

}  // namespace opdiff
