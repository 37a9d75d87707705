#include "tools/quantise/calibration.h"

#include "tensor/statistics.h"

namespace opdiff {

void Calibration::add(const Program& sample, const std::string& label) {
  const Graph& graph = sample.graph();
  for (const auto& [id, array] : sample.feeds()) {
    if (!is_float(array.dtype) || array.items) continue;
    if (summarise(*backends_.threads, on_host({*backends_.reference, array})).nan > 0)
      throw InputError("--calibration {}: its \"{}\" holds NaN", label, graph.values[id].name);
  }

  Plan plan = make_plan(sample, settings_->policy);
  std::map<NodeId, ProductProbe> probes;
  for (const NodeId id : sample.nodes()) {
    if (!plan[id].quantised) continue;
    plan[id].quantised = std::make_shared<const QuantisedOp>(
        QuantisedOp{.weights = plan[id].quantised->weights, .probe = &probes[id]});
  }
  Interpreter interpreter(sample);
  const ExecutionMode mode{backends_.target, &plan, settings_->most_iterations};
  if (const Ending fault = drive(*settings_->monitor, interpreter, mode)) {
    const Node& node = graph.nodes[interpreter.next()];
    throw InputError("--calibration {}: {} ({}) fails on it: {}", label, node.name, node.type,
                     fault->message);
  }

  for (const auto& [id, probe] : probes) {
    size_t at = 0;
    for (const auto& [weight, range] : probe.ranges) {
      if (!std::isfinite(range.high - range.low)) {
        throw InputError("--calibration {}: what {} multiplies is infinite on it, and has no scale",
                         label, graph.nodes[id].name);
      }
      std::vector<Interval>& known = ranges_[graph.nodes[id].name];
      known.resize(probe.ranges.size());
      known[at++].include(range);
    }
  }
}

}  // namespace opdiff
