#include "compare/quantiser_flips.h"

#include <ranges>

#include "compare/judge.h"
#include "graph/quantised.h"
#include "tensor/primitives.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

// A framework such as torchao spells a quantiser out: it rounds, perhaps adds a zero point, clamps,
// and casts to bytes. Gives for each node whether it is a quantiser, or the rounding of such a one.
std::vector<bool> quantising_steps(const Program& program) {
  const Graph& graph = program.graph();
  std::vector<bool> steps(graph.nodes.size());
  std::vector<bool> becomes_codes(graph.values.size());
  for (const NodeId id : std::views::reverse(program.nodes())) {
    const Node& node = graph.nodes[id];
    steps[id] = node.quantises;
    if (node.outputs.empty() || node.outputs[0] == no_value) continue;
    const DType type = graph.values[node.outputs[0]].dtype;
    const bool makes_bytes = type == DType::i8 || type == DType::u8;
    if (!becomes_codes[node.outputs[0]] && !makes_bytes) continue;
    steps[id] = node.quantises || node.kind == OpKind::round;
    using enum OpKind;
    if (node.role != Role::move && !node.is_one_of({add, clamp, maximum, minimum, cast})) continue;
    for (const ValueId input : node.inputs) {
      if (graph.holds_floats(input)) becomes_codes[input] = true;
    }
  }
  return steps;
}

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
    if (is_float(value.dtype) && !value.encoding && node.kind != OpKind::round) continue;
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
  const std::vector<bool> quantises = quantising_steps(*context.program);
  const auto follow = [&](PairedStep& step) {
    const Node& node = context.node(step.node);
    if (!quantises[step.node] || !step.reference || !step.target || step.reference->skipped ||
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

bool hides_codes(const Node& node) { return node.quantised && node.quantised->hides_codes; }

// A recording may lack a quantiser's result, and some ops never give theirs.
bool has_unseen_steps(const RunContext& context) {
  return std::ranges::any_of(context.program->nodes(), [&](NodeId id) {
    const Node& node = context.node(id);
    return hides_codes(node) || (node.quantises && is_hole(context, node.outputs[0]));
  });
}

// Runs the reference with every near tie pushed up, and then down.
void allow_for_near_ties(const RunContext& context, const FirstPass& first_pass,
                         RunReport& result) {
  // Of a tensor's range: what the rounding of a few sums adds up to.
  const Format narrowest = narrowest_format(*context.program, *context.target.plan);
  const double reach = std::min(8 * traits(narrowest).unit_roundoff(), 0x1p-10);
  std::vector<OutputReport> outputs = result.outputs;
  std::vector<double> drifts(outputs.size());
  const auto widen_to = [&](const Interpreter& a, const Interpreter& b) {
    const std::vector<OutputReport> moved = judge_outputs(context, first_pass, a, b);
    for (size_t at = 0; at < std::min(moved.size(), drifts.size()); ++at)
      drifts[at] = std::max(drifts[at], moved[at].tensor.drift);
  };
  std::vector<Interpreter> pushed;
  for (const double shift : {reach, -reach}) {
    const Plan plan(context.graph().nodes.size(), {.arithmetic = {.tie_shift = shift}});
    if (!context.finish(pushed.emplace_back(*context.program),
                        {context.reference.backend, &plan, context.target.most_iterations}))
      return;
    widen_to(first_pass.reference, pushed.back());
  }
  // A few flips add up, but many reach the quantisation's own noise and go no further.
  widen_to(pushed[0], pushed[1]);
  // A runtime flips some of those ties, and each flip sets off others by chance.
  constexpr double margin = 1.25;
  for (size_t at = 0; at < outputs.size(); ++at) {
    if (std::isfinite(drifts[at])) outputs[at].tolerance += margin * drifts[at];
  }
  if (!std::ranges::all_of(outputs, &OutputReport::is_sound)) return;
  result.notes.emplace_back(fact::NearTies{std::ranges::max(drifts), context.tolerance});
  result.outputs = std::move(outputs);
}

}  // namespace

bool has_quantisers(const Program& program) {
  const std::vector<bool> quantises = quantising_steps(program);
  return std::ranges::any_of(program.nodes(), [&](NodeId id) {
    return quantises[id] || hides_codes(program.graph().nodes[id]);
  });
}

bool forgive_quantiser_flips(const RunContext& context, const FirstPass& first_pass,
                             RunReport& result) {
  const auto agrees = [&] { return std::ranges::all_of(result.outputs, &OutputReport::is_sound); };
  if (first_pass.wrong_result || first_pass.failure || agrees() ||
      !has_quantisers(*context.program))
    return true;
  return context.monitor->attempt(Stage::quantiser_flips, [&] {
    follow_steps(context, first_pass, result);
    if (!agrees() && has_unseen_steps(context)) allow_for_near_ties(context, first_pass, result);
  });
}

}  // namespace opdiff
