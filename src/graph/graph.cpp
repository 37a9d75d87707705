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
  const auto found =
      std::ranges::find_if(named, [&](ValueId id) { return values[id].name == name; });
  return found == named.end() ? std::nullopt : std::optional(*found);
}

ValueIds reads_of(const Graph& graph, const Node& node) {
  std::set<ValueId> reads(node.inputs.begin(), node.inputs.end());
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
