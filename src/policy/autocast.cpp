// PyTorch's autocast on CUDA.

#include <algorithm>

#include "policy/autocast_rules.h"
#include "policy/precision_choice.h"

namespace opdiff {
namespace {

// A number in the program widens nothing that it meets.
enum class Width : uint8_t { number, low, wide };

class Caster {
 public:
  Caster(const Program& program, const std::vector<bool>& kept)
      : graph_(&program.graph()),
        kept_(&kept),
        rules_(autocast_rules(program)),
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
    const AutocastRule& rule = rules_[id];
    PrecisionChoice& choice = choices_[id] = {};
    Width width = width_of_inputs(node, rule.type, choice);
    if (rule.type == Autocast::low || rule.type == Autocast::fp32) {
      width = rule.type == Autocast::low ? Width::low : Width::wide;
      choice.wide_inputs = 0;
      choice.reason = fact::AutocastListing{rule.call, width == Width::low};
    }
    if (declared_format(*graph_, node) != Format::fp32) {
      choice = {false, fact::PolicyRule::not_fp32};
      return;
    }
    if (rule.type == Autocast::adapts) {
      if (width != Width::low) width = Width::number;
    } else if (node.kind == OpKind::cast && rule.call == node.type && width == Width::low) {
      choice.reason = fact::PolicyRule::casts_to_fp32;
      width = Width::wide;
    }
    if ((*kept_)[id]) width = Width::wide;
    choice.low = width == Width::low && !rule.is_inner;
    if (width == Width::low && rule.is_inner) choice.reason = fact::InsideKernel{rule.call};
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      if (node.outputs[index] == no_value) continue;
      widths_[node.outputs[index]] =
          index < node.first_exact_output || node.implied ? width : Width::wide;
    }
  }

  bool has_no_axes(ValueId id) const {
    const std::optional<Dimensions>& shape = graph_->values[id].shape;
    return widths_[id] == Width::number || (shape && shape->empty());
  }

  bool is_inner(ValueId id) const {
    const NodeId producer = graph_->values[id].producer;
    return producer != no_node && rules_[producer].is_inner;
  }

  // A tensor with axes decides before one with none.
  Width width_of_inputs(const Node& node, Autocast rule, PrecisionChoice& choice) const {
    const bool by_one = rule == Autocast::first_input || rule == Autocast::second_input;
    const size_t leader = rule == Autocast::second_input ? 1 : 0;
    std::optional<std::pair<bool, Width>> widest;
    choice.reason = fact::PolicyRule::makes_floats;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ValueId input = node.inputs[index];
      const bool follows = by_one && index != leader;
      if (!graph_->holds_floats(input) || (node.is_exact(index) && (!by_one || follows))) continue;
      if ((follows || has_no_axes(input) || is_inner(input)) && index < 32)
        choice.wide_inputs |= 1U << index;
      const std::pair claim(!has_no_axes(input), widths_[input]);
      if (follows || (widest && claim <= *widest)) continue;
      widest = claim;
      choice.reason = fact::FollowsInput{graph_->values[input].name, !by_one};
    }
    if (!widest) return Width::wide;
    // A number that is spread over a shape is a tensor like any other.
    const bool spreads = node.is_one_of({OpKind::fill, OpKind::broadcast});
    return spreads && widest->second == Width::number ? Width::wide : widest->second;
  }

  const Graph* graph_;
  const std::vector<bool>* kept_;
  std::vector<AutocastRule> rules_;
  std::vector<Width> widths_;
  std::vector<PrecisionChoice> choices_;
};

}  // namespace

std::vector<PrecisionChoice> choose_as_autocast(const Program& program,
                                                const std::vector<bool>& kept) {
  return Caster(program, kept).result();
}

}  // namespace opdiff
