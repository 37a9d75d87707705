#include "tools/fix/better_cures.h"

#include "core/text.h"

namespace opdiff {
namespace {

class Patterns {
 public:
  explicit Patterns(const Trials& trials) : trials_(&trials), graph_(&trials.graph()) {
    for (const NodeId id : trials.program().nodes()) {
      for (const ValueId input : graph_->nodes[id].inputs)
        readers_[input].push_back(&graph_->nodes[id]);
    }
  }

  // Empty if it is none that we know.
  std::string advice_on(const Node& node) const {
    const FormatTraits& half = traits(Format::fp16);
    if (node.role == Role::product && trials_->magnitude(node.outputs[0]) > half.largest &&
        leads_to(node, {divide, multiply}, 1)) {
      return leads_to(node, {softmax}, 4)
                 ? "Scale Q before the product with K, not the scores after it"
                 : "Divide an operand before the product, not the result after it";
    }
    const double epsilon = scalar_of(node);
    if (is(&node, {add, maximum}) && epsilon > 0 && epsilon < half.smallest_normal() &&
        trials_->least(node.outputs[0]) < half.smallest_normal() &&
        leads_to(node, {divide, log, power, reciprocal, rsqrt, sqrt}, 1))
      return fmt::format("Use an epsilon of 1e-4 or more, since FP16 is coarse or 0 at {}",
                         number(epsilon));
    if (is(&node, {subtract}) && is_mean(source_of(node, 0)) &&
        is_square(source_of(*source_of(node, 0), 0)) && is_square(source_of(node, 1)))
      return "Compute the variance in two passes, as the mean of (x - mean)^2";
    if (is(&node, {softmax}) && leads_to(node, {log}, 1))
      return "Use LogSoftmax for the Log of a Softmax";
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

std::vector<std::string> better_cures(Trials& trials, const NodeSet& kept, const Policy& policy) {
  if (kept.empty()) return {};
  const Patterns patterns(trials);
  std::map<std::string, std::vector<std::string>> places;
  for (const NodeId id : kept) {
    const Node& node = trials.graph().nodes[id];
    places[patterns.advice_on(node)].push_back(node.name);
  }
  places.erase("");
  std::vector<std::string> cures;
  for (const auto& [advice, ops] : places)
    cures.push_back(fmt::format("{}: {}.", advice, listed(ops, 3)));
  if (policy.precision != Format::fp16) return cures;
  if (trials.program().has_gradients() && trials.program().loss_scale() == 1)
    cures.emplace_back("If gradients vanish, scale the loss; `opdiff run` gives the window.");
  Policy wide = policy;
  wide.precision = Format::bf16;
  const Score outcome = trials.run(make_plan(trials.program(), wide), 1);
  if (outcome.share <= 1) {
    cures.push_back(
        fmt::format("BF16 needs none of these ops in FP32. That was tried: the drift is {}.",
                    number(outcome.drift)));
  }
  return cures;
}

}  // namespace opdiff
