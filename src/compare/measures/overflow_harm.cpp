#include "compare/measures/overflow_harm.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace opdiff {
namespace {

// The mildest in use is -1e4.
constexpr double mildest_mask = -9e3;

constexpr Harms no_harm{Harm::none, Harm::none};
constexpr Harms likely_harm{Harm::likely, Harm::likely};

Harms greater_harms(Harms a, Harms b) { return {std::max(a[0], b[0]), std::max(a[1], b[1])}; }

Harms in_doubt(Harms x) { return {std::min(x[0], Harm::doubtful), std::min(x[1], Harm::doubtful)}; }

// The other operand decides the sign.
Harms harms_when_scaled(const Graph& graph, ValueId factor, Harms after) {
  const std::optional<Array>& constant = graph.values[factor].constant;
  if (constant && constant->size() == 1)
    return constant->at<double>(0) < 0 ? Harms{after[1], after[0]} : after;
  const Harm either = after[0] == after[1] ? after[0] : Harm::doubtful;
  return {either, either};
}

bool only_moves(const Node& node) {
  return node.role == Role::move || node.implied || node.kind == OpKind::select;
}

// The constants, and what is filled or only moved from them.
std::vector<bool> fixed_values(const Program& program) {
  const Graph& graph = program.graph();
  std::vector<bool> fixed(graph.values.size());
  for (size_t id = 0; id < fixed.size(); ++id)
    fixed[id] = graph.values[id].constant && !program.feeds().contains(static_cast<ValueId>(id));
  for (const NodeId id : program.nodes()) {
    const Node& node = graph.nodes[id];
    auto floats =
        node.inputs | std::views::filter([&](ValueId x) { return graph.holds_floats(x); });
    const bool passes = only_moves(node) && !node.lookup_axis && !floats.empty();
    const bool is_fixed = (passes || node.kind == OpKind::fill) &&
                          std::ranges::all_of(floats, [&](ValueId x) { return fixed[x]; });
    for (const ValueId output : node.outputs) {
      if (output != no_value) fixed[output] = is_fixed;
    }
  }
  return fixed;
}

// The values whose least element is a mask's constant, perhaps with a score added.
std::vector<bool> masked_values(const Program& program, const FirstPass& first_pass,
                                const std::vector<bool>& fixed) {
  const Graph& graph = program.graph();
  std::vector<bool> masked(graph.values.size());
  const auto is_masked_at = [&](ValueId id, double least) {
    if (!graph.holds_floats(id)) return false;
    if (const Array* given = program.given(id); given != nullptr && given->size() == 1)
      return std::abs(given->at<double>(0) - least) <= -least / 4;
    const std::optional<Statistics>& values = first_pass.tensors[id].reference;
    return values && (masked[id] || fixed[id]) && std::abs(values->min - least) <= -least / 4;
  };
  for (const NodeId id : program.nodes()) {
    const Node& node = graph.nodes[id];
    for (const ValueId output : node.outputs) {
      if (!graph.holds_floats(output)) continue;
      const Statistics values = first_pass.tensors[output].reference.value_or(Statistics());
      if (!(values.min <= mildest_mask)) continue;
      const auto hands_on = [&](ValueId input) {
        // A number that is added to every element is a bias, and no mask.
        return is_masked_at(input, values.min) &&
               (only_moves(node) || (node.kind == OpKind::add && masked[input]));
      };
      masked[output] = looks_like_mask(values) || std::ranges::any_of(node.inputs, hands_on);
    }
  }
  return masked;
}

Harms harms_of_results(const Graph& graph, const Node& node, const std::vector<Harms>& harms) {
  Harms worst = no_harm;
  for (const ValueId output : node.outputs) {
    if (output != no_value)
      worst = greater_harms(worst, graph.holds_floats(output) ? harms[output] : likely_harm);
  }
  return worst;
}

}  // namespace

bool looks_like_mask(const Statistics& values) {
  const double share = 1 - static_cast<double>(values.zero) / static_cast<double>(values.finite);
  return values.min <= mildest_mask && values.max == 0 &&
         std::abs(values.mean - share * values.min) <= 1e-6 * -values.mean;
}

Harms harms_through(const Graph& graph, const Node& node, size_t input,
                    const std::vector<Harms>& harms) {
  using enum OpKind;
  if (node.control != Control::none || !node.unsupported.empty()) return likely_harm;
  const Harms after = harms_of_results(graph, node, harms);
  const Harms flipped{after[1], after[0]};
  if (node.is_one_of({shape, size, rank, sigmoid, tanh, erf, sign})) return no_harm;
  if (node.is_one_of({greater, greater_or_equal, less, less_or_equal, clamp, arg_max, arg_min}))
    return {Harm::doubtful, Harm::doubtful};
  if (node.kind == softmax) return {Harm::likely, Harm::none};
  if (node.is_one_of({relu, exp, expm1, elu, selu, softplus, maximum, reduce_max, max_pool}))
    return {after[0], Harm::none};
  if (node.is_one_of({minimum, reduce_min})) return {Harm::none, after[1]};
  // These may drop the element.
  if (node.is_one_of({select, slice, gather, gather_points})) return in_doubt(after);
  if (only_moves(node) || node.is_one_of({add, add_many, add_bias})) return after;
  if (node.kind == subtract) return input == 0 ? after : flipped;
  if (node.kind == negate) return flipped;
  // 1 / inf is nearly right in a sigmoid that is written out, and ruins a norm.
  if (node.is_one_of({reciprocal, rsqrt}) || (node.kind == divide && input == 1))
    return {Harm::doubtful, Harm::doubtful};
  if (node.is_one_of({multiply, divide}) && node.inputs.size() == 2)
    return harms_when_scaled(graph, node.inputs[1 - input], after);
  if (node.is_one_of({power, square, abs})) {
    const Harm either = std::max(after[0], after[1]);
    return {either, either};
  }
  return likely_harm;
}

std::vector<Harms> harms_of_overflow(const RunContext& context, const FirstPass& first_pass) {
  const Program& program = *context.program;
  const Graph& graph = program.graph();
  std::vector<Harms> harms(graph.values.size(), no_harm);
  for (const ValueId output : program.outputs()) harms[output] = likely_harm;
  for (const NodeId id : std::views::reverse(program.nodes())) {
    const Node& node = graph.nodes[id];
    for (const Region& region : node.regions) {
      for (const ValueId output : region.outputs) {
        if (output != no_value) harms[output] = likely_harm;
      }
    }
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ValueId input = node.inputs[index];
      if (graph.holds_floats(input))
        harms[input] = greater_harms(harms[input], harms_through(graph, node, index, harms));
    }
  }
  const std::vector<bool> fixed = fixed_values(program);
  const std::vector<bool> masked = masked_values(program, first_pass, fixed);
  for (size_t id = 0; id < harms.size(); ++id) {
    if (fixed[id]) harms[id] = no_harm;
    if (masked[id]) harms[id][1] = Harm::none;
  }
  return harms;
}

}  // namespace opdiff
