#include "compare/original.h"

#include "tensor/primitives.h"
#include "tensor/statistics.h"

namespace opdiff {

Array real_array(const Counterparts& counterparts, ValueId id, const Array& array) {
  if (!counterparts.steps.contains(id)) return array;
  const ScaleStep step = counterparts.steps.at(id);
  return generate_array(DType::f64, array.shape, [&](int64_t at) {
    return (array.at<double>(at) - step.zero) * step.scale;
  });
}

OriginalFollower::OriginalFollower(const RunContext& context, const Original& original)
    : context_(&context), original_(&original), interpreter_(original.program) {
  const std::set<NodeId> running(original.program.nodes().begin(), original.program.nodes().end());
  for (const auto& [converted, id] : original.counterparts->values) {
    if (running.contains(original.program.graph().values[id].producer)) wanted_.insert(id);
  }
}

void OriginalFollower::run_until(ValueId id) {
  const Graph& graph = original_->program.graph();

  const auto keep_wanted = [&](const OpResult& op_result) {
    const ValueIds& outputs = graph.nodes[interpreter_.next()].outputs;
    for (size_t index = 0; index < op_result.outputs.size(); ++index) {
      if (wanted_.contains(outputs[index])) ahead_[outputs[index]] = op_result.outputs[index];
    }
  };
  try {
    require_sound(drive(*context_->monitor, interpreter_, context_->reference,
                        {.until = [&] { return ahead_.contains(id); }, .visit = keep_wanted}));
  } catch (const OpError& error) {
    const Node& node = graph.nodes[interpreter_.next()];
    throw InputError("{} ({}) of the original fails: {}", node.name, node.type, error.what());
  }
}

Observation OriginalFollower::follow(Observation seen) {
  const auto& values = original_->counterparts->values;
  if (!values.contains(seen.id) || !seen.reference || !wanted_.contains(values.at(seen.id)))
    return seen;
  const ValueId id = values.at(seen.id);
  run_until(id);
  const Tensor x = std::exchange(ahead_[id], {});
  wanted_.erase(id);
  const bool holds_codes = original_->counterparts->steps.contains(seen.id);
  if (!x || x.list() || x.shape() != seen.reference->shape ||
      is_float(x.dtype()) != (holds_codes || is_float(seen.reference->dtype)))
    return seen;
  if (seen.target) seen.target = real_array(*original_->counterparts, seen.id, *seen.target);
  seen.reference = x.download();
  const Comparison now =
      compare(*context_->threads, *seen.reference, seen.target.value_or(*seen.reference));
  reports_[seen.id] = {.reference = now.reference, .drift = now.drift};
  if (holds_codes && seen.target) reports_[seen.id].target = now.target;
  return seen;
}

int64_t OriginalFollower::amend(FirstPass& first_pass) {
  for (const auto& [id, report] : reports_) {
    first_pass.tensors[id].reference = report.reference;
    if (report.target) first_pass.tensors[id].target = report.target;
    first_pass.tensors[id].is_paired = true;
    if (first_pass.tensors[id].target) first_pass.tensors[id].drift = report.drift;
  }
  const Program& original = original_->program;
  wanted_.clear();
  run_until(no_value);
  for (const ValueId id : context_->program->outputs()) {
    const ValueId counterpart = original_->counterparts->values.at(id);
    const Tensor x = interpreter_.value(counterpart, *context_->reference.backend);
    if (!x && first_pass.reference.value(id, *context_->reference.backend)) {
      throw UnsupportedError("opdiff cannot compute the original's output \"{}\"",
                             original.graph().values[counterpart].name);
    }
    if (x) first_pass.reference.replace(id, widened(x.backend(), x));
  }
  return std::ssize(reports_);
}

}  // namespace opdiff
