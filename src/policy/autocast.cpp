// PyTorch's autocast on CUDA.

#include <algorithm>

#include "policy/precision_choice.h"

namespace opdiff {
namespace {

// A number in the program, or a tensor of no axes, widens nothing that it meets.
enum class Width : uint8_t { number, low, wide };

enum class Autocast : uint8_t { low, fp32, widest, first_input };

Autocast autocast_of(const Node& node) {
  using enum OpKind;
  if (multiplies(node.role) || node.kind == prelu) return Autocast::low;
  if (node.is_one_of({acos,           asin,       cosh,           cumulative_product,
                      cumulative_sum, exp,        expm1,          group_norm,
                      layer_norm,     log,        log1p,          log_of_sum,
                      log_softmax,    power,      reciprocal,     reduce_product,
                      reduce_sum,     resize,     resize_nearest, rms_norm,
                      rsqrt,          sinh,       softmax,        softmax_cross_entropy,
                      softplus,       square,     sum_of_squares, tan,
                      unit_norm,      vector_norm}))
    return Autocast::fp32;
  const bool mixes_types =
      node.is_one_of({add_bias, batch_norm, batch_norm_gradient, bias_gradient, instance_norm});
  return mixes_types ? Autocast::first_input : Autocast::widest;
}

class Caster {
 public:
  Caster(const Program& program, const std::vector<bool>& kept)
      : graph_(&program.graph()),
        kept_(&kept),
        widths_(graph_->values.size(), Width::wide),
        choices_(graph_->nodes.size()) {
    for (size_t id = 0; id < widths_.size(); ++id) {
      const Value& value = graph_->values[id];
      if (value.dtype == DType::f16 || value.dtype == DType::bf16) widths_[id] = Width::low;
      if (value.constant && value.constant->shape.empty()) widths_[id] = Width::number;
    }
    choose_all(program.main());
  }

  std::vector<PrecisionChoice> result() && { return std::move(choices_); }

 private:
  void choose_all(const Schedule& schedule) {
    for (const Instruction& instruction : schedule.instructions) {
      const Node& node = graph_->nodes[instruction.node];
      node.control == Control::none ? choose(instruction.node)
                                    : choose_in_regions(node, instruction);
    }
  }

  // What a loop carries is as wide as it is in any iteration.
  void choose_in_regions(const Node& node, const Instruction& instruction) {
    const std::vector<Link> links = links_of(node);
    for (const Link link : links) widths_[link.to] = Width::number;
    const auto follow = [&](bool inward_only) {
      bool widened = false;
      for (const Link link : links) {
        if (inward_only && std::ranges::count(node.inputs, link.from) == 0) continue;
        if (widths_[link.from] <= widths_[link.to]) continue;
        widths_[link.to] = widths_[link.from];
        widened |= graph_->values[link.to].producer == no_node;
      }
      return widened;
    };
    follow(true);
    for (bool again = true; again; again = follow(false)) {
      for (const Schedule& region : instruction.regions) choose_all(region);
    }
  }

  void choose(NodeId id) {
    const Node& node = graph_->nodes[id];
    const Autocast rule = autocast_of(node);
    PrecisionChoice& choice = choices_[id] = {};
    Width width = widest_input(node, rule, choice);
    if (rule == Autocast::low || rule == Autocast::fp32) {
      width = rule == Autocast::low ? Width::low : Width::wide;
      choice.wide_inputs = 0;
      choice.reason = fact::AutocastListing{node.type, width == Width::low};
    }
    if (declared_format(*graph_, node) != Format::fp32) {
      choice = {false, fact::PolicyRule::not_fp32};
      return;
    }
    if (node.is_one_of({OpKind::cast, OpKind::cast_like}) && width == Width::low) {
      choice.reason = fact::PolicyRule::casts_to_fp32;
      width = Width::wide;
    }
    if ((*kept_)[id]) width = Width::wide;
    choice.low = width == Width::low;
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      if (node.outputs[index] == no_value) continue;
      widths_[node.outputs[index]] = index < node.first_exact_output ? width : Width::wide;
    }
  }

  Width widest_input(const Node& node, Autocast rule, PrecisionChoice& choice) const {
    std::optional<Width> widest;
    choice.reason = fact::PolicyRule::makes_floats;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ValueId input = node.inputs[index];
      if (!graph_->holds_floats(input) || node.is_exact(index)) continue;
      const bool is_parameter = rule == Autocast::first_input && index > 0;
      if ((is_parameter || widths_[input] == Width::number) && index < 32) {
        choice.wide_inputs |= 1U << index;
      }
      if (is_parameter || (widest && widths_[input] <= *widest)) continue;
      widest = widths_[input];
      choice.reason = fact::FollowsInput{graph_->values[input].name, rule == Autocast::first_input};
    }
    // A number that is spread over a shape is a tensor like any other.
    const bool spreads = node.is_one_of({OpKind::fill, OpKind::broadcast});
    if (spreads && widest == Width::number) return Width::wide;
    return widest.value_or(Width::wide);
  }

  const Graph* graph_;
  const std::vector<bool>* kept_;
  std::vector<Width> widths_;
  std::vector<PrecisionChoice> choices_;
};

}  // namespace

std::vector<PrecisionChoice> choose_as_autocast(const Program& program,
                                                const std::vector<bool>& kept) {
  return Caster(program, kept).result();
}

}  // namespace opdiff
