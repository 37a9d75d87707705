#include "locate/likeliest.h"

#include <algorithm>

namespace opdiff {
namespace {

// A mask's constant overflows in most language models, and does no harm.
bool is_of_mask(const Event& event) {
  const auto* lost = std::get_if<fact::LostValues>(&event.finding.evidence);
  return lost != nullptr && lost->largest <= -1e9;
}

}  // namespace

CulpritSite likeliest_culprit(const RunContext& context, const FirstPass& first_pass, int64_t sound,
                              int64_t broken) {
  if (first_pass.wrong_result) return *first_pass.wrong_result;
  const auto event = std::ranges::find_if(first_pass.events, [&](const Event& x) {
    return x.step >= sound && x.step < broken && !is_of_mask(x);
  });
  if (event != first_pass.events.end()) {
    const Finding& finding = event->finding;
    return {{finding.op, finding.cause, finding.iterations, finding.evidence},
            event->node,
            no_node,
            event->position};
  }
  if (first_pass.first_drift) return *first_pass.first_drift;
  if (first_pass.failure) {
    const Interpreter& target = first_pass.target;
    CulpritSite site = site_at(context, target, {});
    site.culprit.evidence = *first_pass.failure;
    return site;
  }
  // Only the reference's NaN is left, or a drift that no single tensor shows.
  const auto has_nan = [&](ValueId id) {
    return id != no_value && first_pass.tensors[id].reference.value_or(Statistics()).nan > 0;
  };
  const std::vector<NodeId>& nodes = context.program->nodes();
  for (const NodeId id : nodes) {
    const ValueIds& outputs = context.node(id).outputs;
    const auto output = std::ranges::find_if(outputs, has_nan);
    if (output != outputs.end())
      return {{context.op_name(id), Cause::invalid, {}, fact::Unexplained{infinite_drift}}, id};
  }
  const ValueId output = context.program->outputs().front();
  const NodeId last = context.graph().values[output].producer;
  const OpName op = last == no_node ? OpName{context.graph().values[output].name, "input"}
                                    : context.op_name(last);
  return {{op, Cause::rounding, {}, fact::Unexplained{first_pass.tensors[output].drift}}, last};
}

}  // namespace opdiff
