#include "tools/fix/hazards.h"

#include <cmath>

#include "graph/model_writer.h"

namespace opdiff {
namespace {

// The power to which the op raises its first input; 0 if its result is not made so.
double exponent_of(const Graph& graph, const Node& node) {
  using enum OpKind;
  if (node.inputs.empty() || node.inputs[0] == no_value) return 0;
  if (node.is_one_of({square, sum_of_squares})) return 2;
  if (node.role == Role::move || node.is_one_of({reduce_sum, reduce_mean})) return 1;
  if (node.inputs.size() != 2 || node.inputs[1] == no_value) return 0;
  if (node.kind == multiply && node.inputs[0] == node.inputs[1]) return 2;
  const std::optional<Array>& constant = graph.values[node.inputs[1]].constant;
  if (!constant || constant->size() != 1) return 0;
  if (node.kind == power) return constant->at<double>(0);
  return node.is_one_of({add, multiply, divide}) ? 1 : 0;
}

// For each value, by what factor it grows if the model's values grow by the headroom.
std::vector<double> growths_of(const Program& program, double headroom) {
  const Graph& graph = program.graph();
  std::vector<double> growths(graph.values.size(), headroom);
  for (const NodeId id : program.nodes()) {
    const Node& node = graph.nodes[id];
    const double exponent = exponent_of(graph, node);
    if (exponent > 0 && !node.outputs.empty() && node.outputs[0] != no_value)
      growths[node.outputs[0]] = std::max(headroom, std::pow(growths[node.inputs[0]], exponent));
  }
  return growths;
}

class HazardFinder {
 public:
  HazardFinder(const Trials& trials, Format format, double headroom)
      : trials_(&trials),
        largest_(traits(format).largest),
        growths_(growths_of(trials.program(), headroom)) {
    for (const Event& event : trials.events()) {
      if (event.finding.cause == Cause::overflow) overflowing_.insert(event.node);
    }
  }

  void add(NodeId id) {
    const Graph& graph = trials_->graph();
    const Node& node = graph.nodes[id];
    for (const ValueId output : node.outputs) {
      if (is_large(output)) hold(id, output, large_value(fact::TensorRole::result, output));
    }
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ValueId input = node.inputs[index];
      if (!graph.holds_floats(input) || node.is_exact(index)) continue;
      const Value& value = graph.values[input];
      if (is_large(input)) hold(id, input, large_value(fact::TensorRole::input, input));
      // A constant is the same for every input, and needs no headroom.
      const double size =
          value.constant && overflowing_.contains(id) ? magnitude_of(*value.constant) : 0;
      if (size > largest_)
        hold(id, no_value, {fact::TensorRole::constant, value.name, size, false});
    }
  }

  Hazards result() && {
    std::map<NodeId, NodeSet> clusters;
    for (const auto& [id, reason] : hazards_.reasons) clusters[root_of(id)].insert(id);
    for (auto& [root, nodes] : clusters) hazards_.clusters.push_back(std::move(nodes));
    return std::move(hazards_);
  }

 private:
  bool is_large(ValueId id) const {
    return trials_->graph().holds_floats(id) && trials_->magnitude(id) * growths_[id] > largest_;
  }

  fact::LargeValue large_value(fact::TensorRole role, ValueId id) const {
    const double size = trials_->magnitude(id);
    return {role, trials_->graph().values[id].name, size, size <= largest_};
  }

  NodeId root_of(NodeId id) const {
    while (parents_.contains(id)) id = parents_.at(id);
    return id;
  }

  void hold(NodeId id, ValueId value, const fact::LargeValue& reason) {
    hazards_.reasons.emplace(id, reason);
    double& headroom = hazards_.headrooms.emplace(id, 1).first->second;
    if (value == no_value) return;
    headroom = std::max(headroom, growths_[value]);
    const NodeId holder_root = root_of(holders_.emplace(value, id).first->second);
    const NodeId own_root = root_of(id);
    if (own_root != holder_root)
      parents_[std::max(own_root, holder_root)] = std::min(own_root, holder_root);
  }

  const Trials* trials_;
  double largest_;
  std::vector<double> growths_;
  NodeSet overflowing_;
  std::map<ValueId, NodeId> holders_;  // the first of each value
  std::map<NodeId, NodeId> parents_;
  Hazards hazards_;
};

}  // namespace

Hazards find_hazards(const Trials& trials, const NodeSet& low, Format format, double headroom) {
  HazardFinder finder(trials, format, headroom);
  for (const NodeId id : low) finder.add(id);
  return std::move(finder).result();
}

}  // namespace opdiff
