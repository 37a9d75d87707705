#include "explain/saturated_pairs.h"

#include "graph/quantised.h"
#include "kernel_check/recording_check.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

// Two weights of this size, times 255, just fit 16 bits.
constexpr double largest_safe_weight = 64;

bool has_large_int8_weights(const RunContext& context, const Node& node) {
  return node.quantised && std::ranges::any_of(node.quantised->reads, [&](const CodedTensor& x) {
           const ValueId id = x.index < node.inputs.size() ? node.inputs[x.index] : no_value;
           const Array* codes = id == no_value ? nullptr : context.program->given(id);
           return codes != nullptr && codes->dtype == DType::i8 && codes->shape.size() > 1 &&
                  summarise(*context.threads, convert_array(*codes, DType::f32)).magnitude() >
                      largest_safe_weight;
         });
}

}  // namespace

std::optional<fact::Step> recognise_saturated_pairs(const RunContext& context, CulpritSite& site) {
  const Recording& recording = context.recording_check->usable;
  const ValueIds& outputs = context.node(site.node).outputs;
  const auto output =
      std::ranges::find_if(outputs, [&](ValueId id) { return recording.contains(id); });
  if (output == outputs.end()) return std::nullopt;
  const Program span = context.program->span({*output}, recording);
  const auto first = std::ranges::find_if(
      span.nodes(), [&](NodeId id) { return has_large_int8_weights(context, context.node(id)); });
  if (first == span.nodes().end()) return std::nullopt;

  const Array recorded = convert_array(recording.at(*output), DType::f64);
  const auto drift_with = [&](bool saturates) {
    const Plan plan(context.graph().nodes.size(), {.arithmetic = {.saturates_pairs = saturates}});
    Backend& backend = *context.reference.backend;
    Interpreter interpreter(span);
    if (!context.finish(interpreter, {&backend, &plan, context.target.most_iterations}))
      return infinite_drift;
    const Tensor result = interpreter.value(*output, backend);
    if (!result) return infinite_drift;
    return compare(*context.threads, convert_array(result.download(), DType::f64), recorded).drift;
  };
  const double exact = drift_with(false);
  const double paired = drift_with(true);
  // Past a few quantisers, the flips of near ties keep any two runs somewhat apart.
  if (!(paired < 0.7 * exact)) {
    return site.culprit.cause == Cause::wrong_result ? std::optional(fact::Step::try_reduce_range)
                                                     : std::nullopt;
  }
  site.culprit.cause = Cause::wrong_result;
  site.culprit.amplifier.reset();
  site.culprit.evidence = fact::SaturatedPairs{context.op_name(*first), exact, paired};
  return fact::Step::reduce_range;
}

}  // namespace opdiff
