#include "graph/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <queue>
#include <set>

namespace opdiff {

std::string to_string(const Dimensions& dimensions) {
  std::vector<std::string> words;
  for (const Dimension& dimension : dimensions) {
    const std::string symbol = dimension.symbol.empty() ? "?" : dimension.symbol;
    words.push_back(dimension.size ? std::to_string(*dimension.size) : symbol);
  }
  return fmt::format("[{}]", fmt::join(words, ","));
}

bool Node::is_exact(size_t input) const { return std::ranges::count(exact_inputs, input) > 0; }

std::optional<ValueId> Graph::find(std::string_view name) const {
  const auto found = names.find(std::string(name));
  return found == names.end() ? std::nullopt : std::optional(found->second);
}

std::optional<ValueId> Graph::find_loosely(std::string_view name) const {
  if (const std::optional<ValueId> exact = find(name)) return exact;
  return find(name.ends_with(":0") ? std::string(name.substr(0, name.size() - 2))
                                   : std::string(name) + ":0");
}

bool fits(const Dimensions& declared, const Shape& shape) {
  return std::ranges::equal(declared, shape, [](const Dimension& dimension, int64_t size) {
    return dimension.size.value_or(size) == size;
  });
}

ValueId behind_views(const Graph& graph, ValueId id) {
  while (id != no_value && graph.is_view(id))
    id = graph.nodes[graph.values[id].producer].inputs.back();
  return id;
}

std::optional<Format> declared_format(const Graph& graph, const Node& node) {
  for (const ValueId output : node.outputs) {
    if (graph.holds_floats(output)) return format_of(graph.values[output].dtype);
  }
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const ValueId input = node.inputs[index];
    if (graph.holds_floats(input) && !node.is_exact(index)) {
      return format_of(graph.values[input].dtype);
    }
  }
  return std::nullopt;
}

std::vector<Link> links_of(const Node& node) {
  std::vector<Link> links;
  const auto add = [&](const ValueIds& from, size_t first_from, const ValueIds& to,
                       size_t first_to) {
    for (size_t at = 0; first_from + at < from.size() && first_to + at < to.size(); ++at) {
      const Link link{from[first_from + at], to[first_to + at]};
      if (link.from != no_value && link.to != no_value) links.push_back(link);
    }
  };
  const bool loops = node.control == Control::loop;
  for (const Region& region : node.regions) {
    if (loops) add(node.inputs, 2, region.inputs, 2);
    if (loops) add(region.outputs, 1, region.inputs, 2);
    add(region.outputs, loops ? 1 : 0, node.outputs, 0);
  }
  return links;
}

ValueIds reads_of(const Graph& graph, const Node& node) {
  std::set<ValueId> reads(node.inputs.begin(), node.inputs.end());
  reads.insert(node.guards.begin(), node.guards.end());
  for (const Region& region : node.regions) {
    reads.insert(region.outputs.begin(), region.outputs.end());
    for (const NodeId id : region.nodes) {
      for (const ValueId read : reads_of(graph, graph.nodes[id])) reads.insert(read);
    }
    for (const ValueId input : region.inputs) reads.erase(input);
    for (const NodeId id : region.nodes) {
      for (const ValueId output : graph.nodes[id].outputs) reads.erase(output);
    }
  }
  reads.erase(no_value);
  return {reads.begin(), reads.end()};
}

std::vector<size_t> stable_topological_order(const std::vector<std::vector<size_t>>& predecessors) {
  std::vector<std::vector<size_t>> successors(predecessors.size());
  std::vector<size_t> waiting(predecessors.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t node = 0; node < predecessors.size(); ++node) {
    for (const size_t earlier : predecessors[node]) successors[earlier].push_back(node);
    waiting[node] = predecessors[node].size();
    if (waiting[node] == 0) ready.push(node);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const size_t later : successors[order.back()]) {
      if (--waiting[later] == 0) ready.push(later);
    }
  }
  return order;
}

}  // namespace opdiff
