#include "verdict/original.h"

#include "backend/primitives.h"
#include "verdict/statistics.h"

namespace opdiff {

OriginalFollower::OriginalFollower(const Experiment& experiment, const Original& original)
    : experiment_(&experiment), original_(&original), machine_(original.program) {
  const std::set<NodeId> running(original.program.nodes().begin(), original.program.nodes().end());
  for (const auto& [converted, id] : original.counterparts->values) {
    if (running.contains(original.program.graph().values[id].producer)) wanted_.insert(id);
  }
}

void OriginalFollower::run_until(ValueId id) {
  const Graph& graph = original_->program.graph();

  while (!ahead_.contains(id) && !machine_.done()) {
    const Node& node = graph.nodes[machine_.next()];
    try {
      const Step step = machine_.evaluate(experiment_->reference);
      for (size_t index = 0; index < step.outputs.size(); ++index) {
        if (wanted_.contains(node.outputs[index]))
          ahead_[node.outputs[index]] = step.outputs[index];
      }
      machine_.commit(step);
    } catch (const OpError& error) {
      throw InputError("{} ({}) of the original fails: {}", node.name, node.type, error.what());
    }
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
  if (!x || x.list() || x.shape() != seen.reference->shape ||
      is_float(x.dtype()) != is_float(seen.reference->dtype))
    return seen;
  seen.reference = x.download();
  const Comparison now =
      compare(*experiment_->threads, *seen.reference, seen.target.value_or(*seen.reference));
  reports_[seen.id] = {.reference = now.reference, .drift = now.drift};
  return seen;
}

int64_t OriginalFollower::amend(Survey& survey) {
  for (const auto& [id, report] : reports_) {
    survey.tensors[id].reference = report.reference;
    survey.tensors[id].is_paired = true;
    if (survey.tensors[id].target) survey.tensors[id].drift = report.drift;
  }
  const Program& original = original_->program;
  wanted_.clear();
  run_until(no_value);
  for (const ValueId id : experiment_->program->outputs()) {
    const ValueId counterpart = original_->counterparts->values.at(id);
    const Tensor x = machine_.value(counterpart, *experiment_->reference.backend);
    if (!x && survey.reference.value(id, *experiment_->reference.backend)) {
      throw UnsupportedError("opdiff cannot compute the original's output \"{}\"",
                             original.graph().values[counterpart].name);
    }
    if (x) survey.reference.replace(id, widened(x.backend(), x));
  }
  return std::ssize(reports_);
}

}  // namespace opdiff
