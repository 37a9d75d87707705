#include "compare/parts/assembly.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "core/text.h"

namespace opdiff {
namespace {

constexpr size_t fewest_steps = 3;

void count_readers(const Program& program, const Schedule& schedule, std::vector<int>& readers) {
  const Graph& graph = program.graph();
  const auto is_read = [&](ValueId id) {
    return id != no_value && readers[id] > 0 && program.given(id) == nullptr;
  };
  for (const Instruction& instruction : std::views::reverse(schedule.instructions)) {
    const Node& node = graph.nodes[instruction.node];
    if (std::ranges::none_of(node.outputs, is_read)) continue;
    if (node.control == Control::branch) {
      for (const Link link : links_of(node)) {
        if (is_read(link.to) && link.from != no_value) ++readers[link.from];
      }
      for (const Schedule& branch : instruction.regions) count_readers(program, branch, readers);
    }
    if (handling_of(node) == Handling::computes) continue;
    for (const size_t index : data_operands(graph, node)) ++readers[node.inputs[index]];
  }
}

bool is_named_like_a_cache(const std::string& name) {
  const std::string capitals = uppercase(name);
  return std::ranges::any_of(
      std::array{"CACHE", "PAST", "PRESENT", "KV", "STATE", "MEMS", "MEMORY", "HISTORY"},
      [&](const char* word) { return capitals.find(word) != std::string::npos; });
}

// A detector's boxes may be an input too, where the graph is cut. So a cache needs a further sign.
bool grows_a_cache(const Program& program, const Node& node, size_t index, const Shape& shape,
                   const Shape& result) {
  const Graph& graph = program.graph();
  const ValueId origin = origin_of(program, node.inputs[index]);
  const Value& old = graph.values[origin];
  const auto fed = program.feeds().find(origin);
  if (node.kind != OpKind::concat || (fed == program.feeds().end() && !old.is_variable))
    return false;
  const size_t axis = std::ranges::mismatch(shape, result).in1 - shape.begin();
  const bool has_open_length = old.shape && old.shape->size() == shape.size() &&
                               axis < shape.size() && !(*old.shape)[axis].size;
  const bool is_by_head_and_position = shape.size() == 4 && axis == 2;
  const bool slides = fed != program.feeds().end() && fed->second.shape == result;
  return has_open_length || is_by_head_and_position || slides || is_named_like_a_cache(old.name) ||
         is_named_like_a_cache(graph.values[node.outputs[0]].name);
}

bool follows_from(const Graph& graph, NodeId later, NodeId earlier) {
  std::set<NodeId> seen;
  std::vector<NodeId> open{later};
  while (!open.empty()) {
    const Node& node = graph.nodes[open.back()];
    open.pop_back();
    for (const ValueId id : reads_of(graph, node)) {
      const NodeId producer = graph.values[id].producer;
      if (producer == earlier) return true;
      if (producer > earlier && seen.insert(producer).second) open.push_back(producer);
    }
  }
  return false;
}

// Each comes from an op of one type, and from the one before.
bool are_steps(const Program& program, const Node& node, const std::vector<size_t>& places,
               const Tensors& operands) {
  const Graph& graph = program.graph();
  const auto maker = [&](size_t index) {
    return graph.values[origin_of(program, node.inputs[index])].producer;
  };
  const auto is_no_step = [&](size_t a, size_t b) {
    return maker(a) == no_node || maker(b) == no_node ||
           operands[a].shape() != operands[b].shape() ||
           graph.nodes[maker(a)].type != graph.nodes[maker(b)].type ||
           !follows_from(graph, std::max(maker(a), maker(b)), std::min(maker(a), maker(b)));
  };
  return places.size() >= fewest_steps &&
         std::ranges::adjacent_find(places, is_no_step) == places.end();
}

}  // namespace

Handling handling_of(const Node& node) {
  using enum OpKind;
  if (node.control != Control::none || node.inputs.empty()) return Handling::computes;
  if (node.is_one_of({concat, stack})) return Handling::joins;
  if (node.is_one_of({cast, cast_like, dropout, quantise, dequantise})) return Handling::converts;
  if (node.is_one_of({reduce_max, reduce_min, top_k})) return Handling::picks;
  return node.role == Role::move || node.kind == pad ? Handling::moves : Handling::computes;
}

std::vector<size_t> data_operands(const Graph& graph, const Node& node) {
  const Handling handling = handling_of(node);
  const bool takes_all = handling == Handling::joins || node.merges;
  // TensorFlow gives some ops their axis as the first operand.
  const bool has_floats =
      (takes_all || handling == Handling::moves) &&
      std::ranges::any_of(node.inputs, [&](ValueId id) { return graph.holds_floats(id); });
  std::vector<size_t> places;
  for (size_t index = 0; index < node.inputs.size() && (takes_all || places.empty()); ++index) {
    const ValueId id = node.inputs[index];
    if (id != no_value && (!has_floats || graph.holds_floats(id))) places.push_back(index);
  }
  return places;
}

std::vector<int> readers_toward_outputs(const Program& program) {
  std::vector<int> readers(program.graph().values.size());
  for (const ValueId id : program.outputs()) ++readers[id];
  count_readers(program, program.main(), readers);
  return readers;
}

ValueId origin_of(const Program& program, ValueId id) {
  const Graph& graph = program.graph();
  while (program.given(id) == nullptr && graph.values[id].producer != no_node) {
    const Node& node = graph.nodes[graph.values[id].producer];
    const Handling handling = handling_of(node);
    if (node.merges || (handling != Handling::moves && handling != Handling::converts)) break;
    const std::vector<size_t> places = data_operands(graph, node);
    if (places.empty()) break;
    id = node.inputs[places[0]];
  }
  return id;
}

bool joins_like_entries(const Program& program, const Node& node, const Tensors& operands,
                        const Shape& result) {
  const std::vector<size_t> places = data_operands(program.graph(), node);
  return are_steps(program, node, places, operands) ||
         (places.size() == 2 && std::ranges::any_of(places, [&](size_t index) {
            return grows_a_cache(program, node, index, operands[index].shape(), result);
          }));
}

}  // namespace opdiff
