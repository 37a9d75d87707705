#include "locate/departure.h"

#include <algorithm>
#include <ranges>

namespace opdiff {
namespace {

// A wrong epsilon or another GELU changes a result by less, and leaves it recognisable.
constexpr double nearly_equal = 0.01;

// Two ways of writing one layer differ in their inner tensors, and agree again after it. A result
// is lost if the original lacks it and all that follows from it.
class DepartureFinder {
 public:
  DepartureFinder(const RunContext& context, const Graph& original, const ValuePairs& paired)
      : context_(&context),
        graph_(&context.graph()),
        original_(&original),
        paired_(&paired),
        follows_inputs_(graph_->values.size()) {
    for (const auto& [id, data] : context.program->feeds()) follows_inputs_[id] = true;
    for (const NodeId id : context.program->nodes()) {
      const Node& node = graph_->nodes[id];
      const bool follows = std::ranges::any_of(reads_of(*graph_, node),
                                               [&](ValueId x) { return follows_inputs_[x]; });
      for (const ValueId output : node.outputs) {
        if (output != no_value) follows_inputs_[output] = follows;
      }
    }
  }

  CulpritSite find(const ValueIds& wrong_outputs) {
    find_lost_ops(wrong_outputs);
    if (lost_.empty()) throw InputError("the model's outputs are not computed by any op");
    // A mask or a table may be built in another way, and be lost only because its reader is wrong.
    auto first =
        std::ranges::find_if(lost_, [&](NodeId id) { return reads_sound(id) != no_value; });
    if (first == lost_.end()) first = lost_.begin();
    std::vector<NodeId> span{with_wrong_weights(first).value_or(*first)};
    fact::Departure departure;
    if (const ValueId last = reads_sound(span[0]); last != no_value)
      departure.last_agreeing =
          context_->op_name(computing(*graph_, graph_->values[last].producer));
    const NodeId before_view = computing(*graph_, span[0]);
    const bool is_view = context_->node(span[0]).implied;
    span[0] = reader_of_view(span[0]);
    const std::optional<ValueId> nearest = follow_to_a_likeness(span, departure);
    // Of a fused result that the original lacks, just this part may be wrong.
    if (is_view && !paired_->pairs.contains(context_->node(before_view).outputs[0]))
      span.insert(span.begin(), before_view);

    CulpritSite site{.node = computing(*graph_, span.back()), .is_in_file = true};
    Culprit& culprit = site.culprit;
    culprit.op = context_->op_name(site.node);
    culprit.cause = Cause::conversion;
    culprit.evidence = fact::ConversionFault{departure};
    std::erase_if(span, [&](NodeId id) { return context_->node(id).implied; });
    for (const NodeId id : span.size() > 1 ? span : std::vector<NodeId>())
      culprit.span.push_back(context_->node(id).name);
    const ValueId result = context_->node(site.node).outputs[0];
    if (nearest && paired_->model.of_results.contains(result)) {
      culprit.tensor = {graph_->values[result].name, paired_->model.shapes.at(result),
                        paired_->original.of_results.at(*nearest).values,
                        paired_->model.of_results.at(result).values, departure.distance};
    }
    const auto& steps = context_->program->main().instructions;
    site.position = {0, std::ranges::find(steps, site.node, &Instruction::node) - steps.begin()};
    return site;
  }

 private:
  static NodeId computing(const Graph& graph, NodeId id) {
    while (graph.nodes[id].implied && !graph.nodes[id].inputs.empty()) {
      const ValueId input = graph.nodes[id].inputs.back();
      if (input == no_value || graph.values[input].producer == no_node) break;
      id = graph.values[input].producer;
    }
    return id;
  }

  void find_lost_ops(const ValueIds& wrong_outputs) {
    std::vector<bool> leads(graph_->values.size());
    std::vector<bool> heals(graph_->values.size());
    for (const ValueId id : wrong_outputs) leads[id] = true;
    std::vector<NodeId> misplaced;
    for (const Instruction& instruction :
         std::views::reverse(context_->program->main().instructions)) {
      const Node& node = context_->node(instruction.node);
      const auto any_output = [&](const auto& test) {
        return std::ranges::any_of(node.outputs,
                                   [&](ValueId id) { return id != no_value && test(id); });
      };
      if (!any_output([&](ValueId id) { return leads[id]; })) continue;
      const bool agrees = any_output(
          [&](ValueId id) { return leads[id] && (heals[id] || paired_->pairs.contains(id)); });
      const bool tells = any_output([&](ValueId id) {
        const auto print = paired_->model.of_results.find(id);
        return print != paired_->model.of_results.end() && print->second.is_telling();
      });
      if (!agrees && tells) lost_.push_back(instruction.node);
      if (misplaced.empty()) misplaced.push_back(instruction.node);
      for (const ValueId id : reads_of(*graph_, node)) {
        leads[id] = true;
        heals[id] = heals[id] || agrees;
      }
    }
    // Where all values pair, the output has them in another order.
    if (lost_.empty()) lost_ = misplaced;
    std::ranges::reverse(lost_);
  }

  NodeId reader_of_view(NodeId id) const {
    for (auto next = std::ranges::find(lost_, id);
         next != lost_.end() && context_->node(id).implied; ++next) {
      const ValueIds reads = reads_of(*graph_, context_->node(*next));
      if (std::ranges::count(reads, context_->node(id).outputs[0]) > 0) id = *next;
    }
    return id;
  }

  // An operand that depends on the model's inputs, and is not lost.
  ValueId reads_sound(NodeId id) const {
    for (const ValueId input : reads_of(*graph_, context_->node(id))) {
      const auto print = paired_->model.of_results.find(input);
      if (follows_inputs_[input] && print != paired_->model.of_results.end() &&
          print->second.is_telling() &&
          !std::ranges::binary_search(lost_, graph_->values[input].producer))
        return input;
    }
    return no_value;
  }

  // An earlier op that reads only given floats, such as the first layer or an embedding.
  std::optional<NodeId> with_wrong_weights(std::vector<NodeId>::const_iterator end) const {
    for (auto id = lost_.begin(); id != end; ++id) {
      const auto is_data = [&](ValueId input) {
        while (graph_->is_view(input))
          input = context_->node(graph_->values[input].producer).inputs[0];
        const Array* given = context_->program->given(input);
        return given != nullptr && is_float(given->dtype) && given->shape.size() > 1;
      };
      if (!context_->node(*id).implied &&
          std::ranges::any_of(reads_of(*graph_, context_->node(*id)), is_data))
        return *id;
    }
    return std::nullopt;
  }

  std::optional<ValueId> likeness_of(NodeId id, fact::Departure& departure) const {
    const auto print = paired_->model.of_results.find(context_->node(id).outputs[0]);
    if (print == paired_->model.of_results.end() || print->second.size < 2) return std::nullopt;
    std::optional<ValueId> nearest;
    double least = nearly_equal;
    for (const auto& [candidate, theirs] : paired_->original.of_results) {
      const double distance = distance_between(print->second, theirs);
      if (distance < least) std::tie(nearest, least) = std::pair(candidate, distance);
    }
    if (!nearest) return nearest;
    departure.nearest =
        original_->nodes[computing(*original_, original_->values[*nearest].producer)].op_name();
    departure.distance = least;
    return nearest;
  }

  // Lengthens the span to the first result of its module that the original nearly has.
  std::optional<ValueId> follow_to_a_likeness(std::vector<NodeId>& span,
                                              fact::Departure& departure) const {
    constexpr size_t longest_span = 16;
    const std::string& module = context_->node(computing(*graph_, span[0])).source.module;
    std::vector<NodeId> longer;
    for (auto id = std::ranges::find(lost_, span[0]);
         id != lost_.end() && longer.size() < longest_span; ++id) {
      const Node& node = context_->node(*id);
      if (!longer.empty() && !node.implied &&
          (multiplies(node.role) || node.source.module != module))
        break;
      longer.push_back(*id);
      if (const std::optional<ValueId> nearest = likeness_of(*id, departure)) {
        span = longer;
        return nearest;
      }
    }
    return std::nullopt;
  }

  const RunContext* context_;
  const Graph* graph_;
  const Graph* original_;
  const ValuePairs* paired_;
  std::vector<bool> follows_inputs_;  // for each value
  std::vector<NodeId> lost_;          // in the order of the run
};

}  // namespace

CulpritSite locate_departure(const RunContext& context, const Graph& original,
                             const ValuePairs& paired, const ValueIds& wrong_outputs) {
  return DepartureFinder(context, original, paired).find(wrong_outputs);
}

}  // namespace opdiff
