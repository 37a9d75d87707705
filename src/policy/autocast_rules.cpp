#include "policy/autocast_rules.h"

#include <algorithm>
#include <map>

#include "core/text.h"

namespace opdiff {
namespace {

// Those of ATen/autocast_mode.h that are exported under their own names.
constexpr std::string_view fp32_calls =
    "_log_softmax _softmax acos asin cosh cross_entropy_loss cumprod cumsum erfinv exp expm1 "
    "group_norm "
    "layer_norm linalg_vector_norm log log10 log1p log2 log_softmax logsumexp loss mse_loss "
    "native_group_norm "
    "native_layer_norm nll_loss nll_loss_forward pow prod reciprocal rms_norm rsqrt sinh softmax "
    "softplus sum tan";
constexpr std::string_view promoting_products = "bilinear dot tensordot vdot";
constexpr std::string_view adapting_calls =
    "convert_element_type convert_element_type_default full_like new_full new_ones new_zeros "
    "ones_like zeros_like";

Autocast rule_of_kind(const Node& node) {
  using enum OpKind;
  if (multiplies(node.role) || node.kind == prelu) return Autocast::low;
  if (node.is_one_of({acos,
                      asin,
                      cosh,
                      cumulative_product,
                      cumulative_sum,
                      exp,
                      expm1,
                      group_norm,
                      layer_norm,
                      likelihood_loss,
                      log,
                      log1p,
                      log_of_sum,
                      log_softmax,
                      power,
                      reciprocal,
                      reduce_product,
                      reduce_sum,
                      resize,
                      resize_nearest,
                      rms_norm,
                      rsqrt,
                      sinh,
                      softmax,
                      softmax_cross_entropy,
                      softplus,
                      square,
                      sum_of_squares,
                      tan,
                      unit_norm,
                      vector_norm}))
    return Autocast::fp32;
  if (node.kind == cast_like) return Autocast::second_input;
  const bool mixes_types =
      node.is_one_of({add_bias, batch_norm, batch_norm_gradient, bias_gradient, instance_norm});
  return mixes_types ? Autocast::first_input : Autocast::widest;
}

// "linear" of "linear_5".
std::string_view without_count(std::string_view call) {
  const size_t last = call.find_last_not_of("0123456789");
  return last != std::string_view::npos && last + 1 < call.size() && call[last] == '_'
             ? call.substr(0, last)
             : call;
}

class RuleFinder {
 public:
  explicit RuleFinder(const Program& program)
      : graph_(&program.graph()), rules_(graph_->nodes.size()), readers_(graph_->values.size()) {
    std::map<std::string_view, std::vector<NodeId>> calls;
    for (const ValueId output : program.outputs()) readers_[output].push_back(no_node);
    for (const NodeId id : program.nodes()) {
      const Node& node = graph_->nodes[id];
      rules_[id] = {rule_of_kind(node), node.type};
      for (const ValueId input : reads_of(*graph_, node)) readers_[input].push_back(id);
      if (!node.call.empty()) calls[node.call].push_back(id);
    }
    for (const auto& [call, members] : calls) follow_call(without_count(call), members);
    for (const NodeId id : program.nodes()) {
      if (updates_in_place(id)) rules_[id].type = Autocast::first_input;
      if (is_bias_of_linear(graph_->nodes[id])) rules_[id] = {Autocast::low, "linear"};
      find_loss_ending_in(id);
    }
  }

  std::vector<AutocastRule> result() && { return std::move(rules_); }

 private:
  void follow_call(std::string_view call, const std::vector<NodeId>& members) {
    const auto is_lowered = [&](NodeId id) { return rules_[id].type == Autocast::low; };
    const auto set_all = [&](Autocast type) {
      for (const NodeId id : members) rules_[id] = {type, std::string(call)};
    };
    if (is_among(fp32_calls, call) || call.find("upsample_") != std::string_view::npos)
      return set_all(Autocast::fp32);
    if (is_among(adapting_calls, call)) return set_all(Autocast::adapts);
    if (is_among(promoting_products, call)) return set_all(Autocast::widest);
    if (std::ranges::any_of(members, is_lowered)) {
      set_all(Autocast::low);
      if (call.find("attention") != std::string_view::npos) keep_scores_inside(members);
      return;
    }
    if (members.size() == 1) return;
    for (const NodeId id : members) {
      const Node& node = graph_->nodes[id];
      AutocastRule& rule = rules_[id];
      if (rule.type == Autocast::fp32) rule.type = Autocast::widest;
      rule.call = call;
      rule.is_inner = node.role != Role::move && is_read_only_by(node, [&](const Node& reader) {
                        return reader.call == node.call && reader.role != Role::move;
                      });
    }
  }

  // Every kernel of scaled_dot_product_attention has FP32 between its two products.
  void keep_scores_inside(const std::vector<NodeId>& members) {
    const auto is_product = [&](NodeId id) { return multiplies(graph_->nodes[id].role); };
    const auto first = std::ranges::find_if(members, is_product);
    if (first == members.end()) return;
    const auto second = std::find_if(first + 1, members.end(), is_product);
    for (auto at = first; second != members.end() && at != second; ++at)
      rules_[*at].is_inner = true;
  }

  template <class Test>
  bool is_read_only_by(const Node& node, Test test) const {
    return std::ranges::all_of(node.outputs, [&](ValueId output) {
      return output == no_value || std::ranges::all_of(readers_[output], [&](NodeId reader) {
               return reader != no_node && test(graph_->nodes[reader]);
             });
    });
  }

  // Of the two sums in `y += a + b`, the first is an ordinary one.
  bool updates_in_place(NodeId id) const {
    const Node& node = graph_->nodes[id];
    return node.in_place && rules_[id].type == Autocast::widest &&
           !is_read_only_by(node, [&](const Node& reader) {
             return reader.source.line == node.source.line &&
                    reader.source.module == node.source.module &&
                    reader.inputs[0] != node.outputs[0];
           });
  }

  // Null unless that input is made by an op of this kind.
  const Node* producer_of(const Node& node, size_t input, OpKind kind) const {
    if (input >= node.inputs.size() || node.inputs[input] == no_value) return nullptr;
    const NodeId id = graph_->values[node.inputs[input]].producer;
    return id != no_node && graph_->nodes[id].kind == kind ? &graph_->nodes[id] : nullptr;
  }

  bool is_weight(const Node& node, size_t input, size_t rank) const {
    if (const Node* turn = producer_of(node, input, OpKind::transpose))
      return is_weight(*turn, 0, rank);
    if (const Node* copy = producer_of(node, input, OpKind::identity))
      return is_weight(*copy, 0, rank);
    if (input >= node.inputs.size() || node.inputs[input] == no_value) return false;
    const std::optional<Array>& constant = graph_->values[node.inputs[input]].constant;
    return constant && constant->shape.size() == rank;
  }

  // With no notes, `x @ w + b` looks the same, and is far rarer.
  bool is_bias_of_linear(const Node& node) const {
    if (!node.call.empty() || !node.is_one_of({OpKind::add, OpKind::add_bias})) return false;
    return std::ranges::any_of(std::array<size_t, 2>{0, 1}, [&](size_t side) {
      const Node* product = producer_of(node, side, OpKind::matmul);
      return product != nullptr && product->inputs.size() == 2 && is_weight(*product, 1, 2) &&
             is_weight(node, 1 - side, 1);
    });
  }

  // l1_loss and mse_loss: the mean, over all axes, of a difference's size or square.
  void find_loss_ending_in(NodeId id) {
    const Node& mean = graph_->nodes[id];
    if (mean.kind != OpKind::reduce_mean || !is_one_number(mean)) return;
    const Node* size = producer_of(mean, 0, OpKind::abs);
    const Node* square = producer_of(mean, 0, OpKind::multiply);
    if (square != nullptr && square->call.empty() && square->inputs.size() == 2 &&
        square->inputs[0] == square->inputs[1])
      size = square;
    const Node* difference = size != nullptr ? producer_of(*size, 0, OpKind::subtract) : nullptr;
    if (difference == nullptr) return;
    for (const Node* node : {difference, size, &mean})
      rules_[node - graph_->nodes.data()] = {Autocast::fp32,
                                             size == square ? "mse_loss" : "l1_loss"};
  }

  bool is_one_number(const Node& reduction) const {
    if (reduction.inputs.size() == 1 && reduction.attributes.contains("keepdims") &&
        !reduction.attributes.contains("axes"))
      return true;
    if (reduction.outputs.empty() || reduction.outputs[0] == no_value) return false;
    const std::optional<Dimensions>& shape = graph_->values[reduction.outputs[0]].shape;
    return shape && shape->empty();
  }

  const Graph* graph_;
  std::vector<AutocastRule> rules_;
  std::vector<std::vector<NodeId>> readers_;  // no_node stands for the caller
};

}  // namespace

std::vector<AutocastRule> autocast_rules(const Program& program) {
  return RuleFinder(program).result();
}

}  // namespace opdiff
