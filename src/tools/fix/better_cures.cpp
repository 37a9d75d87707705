#include "tools/fix/better_cures.h"

namespace opdiff {
namespace {

using fact::Rewrite;

class Patterns {
 public:
  explicit Patterns(const Trials& trials) : trials_(&trials), graph_(&trials.graph()) {
    for (const NodeId id : trials.program().nodes()) {
      for (const ValueId input : graph_->nodes[id].inputs)
        readers_[input].push_back(&graph_->nodes[id]);
    }
  }

  // None if it is no pattern that we know.
  std::optional<Rewrite> rewrite_for(const Node& node) const {
    const FormatTraits& half = traits(Format::fp16);
    if (node.role == Role::product && trials_->magnitude(node.outputs[0]) > half.largest &&
        leads_to(node, {divide, multiply}, 1)) {
      return Rewrite{leads_to(node, {softmax}, 4) ? Rewrite::Kind::scale_queries
                                                  : Rewrite::Kind::divide_operand};
    }
    const double epsilon = scalar_of(node);
    if (is(&node, {add, maximum}) && epsilon > 0 && epsilon < half.smallest_normal() &&
        trials_->least(node.outputs[0]) < half.smallest_normal() &&
        leads_to(node, {divide, log, power, reciprocal, rsqrt, sqrt}, 1))
      return Rewrite{Rewrite::Kind::larger_epsilon, epsilon};
    if (is(&node, {subtract}) && is_mean(source_of(node, 0)) &&
        is_square(source_of(*source_of(node, 0), 0)) && is_square(source_of(node, 1)))
      return Rewrite{Rewrite::Kind::two_pass_variance};
    if (is(&node, {softmax}) && leads_to(node, {log}, 1))
      return Rewrite{Rewrite::Kind::log_softmax};
    return {};
  }

 private:
  using Kinds = std::initializer_list<OpKind>;
  using enum OpKind;

  static bool is(const Node* node, Kinds kinds) {
    return node != nullptr && node->is_one_of(kinds);
  }

  const Node* source_of(const Node& node, size_t input) const {
    if (input >= node.inputs.size() || node.inputs[input] == no_value) return nullptr;
    const NodeId id = graph_->values[node.inputs[input]].producer;
    return id == no_node ? nullptr : &graph_->nodes[id];
  }

  // Its constant of one element, or 0.
  double scalar_of(const Node& node) const {
    for (const ValueId id : node.inputs) {
      if (id == no_value) continue;
      const std::optional<Array>& constant = graph_->values[id].constant;
      if (constant && constant->size() == 1) return constant->at<double>(0);
    }
    return 0;
  }

  static bool is_mean(const Node* node) { return is(node, {reduce_mean}); }

  bool is_square(const Node* node) const {
    return is(node, {square}) || (is(node, {power}) && scalar_of(*node) == 2) ||
           (is(node, {multiply}) && node->inputs.front() == node->inputs.back());
  }

  bool leads_to(const Node& node, Kinds kinds, int steps) const {
    if (steps == 0 || !readers_.contains(node.outputs[0])) return false;
    return std::ranges::any_of(readers_.at(node.outputs[0]), [&](const Node* reader) {
      return is(reader, kinds) || leads_to(*reader, kinds, steps - 1);
    });
  }

  const Trials* trials_;
  const Graph* graph_;
  std::map<ValueId, std::vector<const Node*>> readers_;
};

}  // namespace

std::vector<fact::BetterCure> better_cures(Trials& trials, const NodeSet& kept,
                                           const Policy& policy) {
  if (kept.empty()) return {};
  const Patterns patterns(trials);
  std::map<std::pair<Rewrite::Kind, double>, std::vector<std::string>> places;
  for (const NodeId id : kept) {
    const Node& node = trials.graph().nodes[id];
    if (const std::optional<Rewrite> rewrite = patterns.rewrite_for(node))
      places[{rewrite->kind, rewrite->epsilon}].push_back(node.name);
  }
  std::vector<fact::BetterCure> cures;
  for (const auto& [key, ops] : places) cures.emplace_back(Rewrite{key.first, key.second, ops});
  if (policy.precision != Format::fp16) return cures;
  if (trials.program().has_gradients() && trials.program().loss_scale() == 1)
    cures.emplace_back(fact::TryLossScale());
  Policy wide = policy;
  wide.precision = Format::bf16;
  const Score outcome = trials.run(make_plan(trials.program(), wide), 1);
  if (outcome.share <= 1) cures.emplace_back(fact::Bf16Suffices{outcome.drift});
  return cures;
}

}  // namespace opdiff
