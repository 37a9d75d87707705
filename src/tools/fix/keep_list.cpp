#include "tools/fix/keep_list.h"

#include <fmt/format.h>

#include <cctype>

namespace opdiff {
namespace {

// Each of its lists is by type, and an op must leave one to join another.
std::vector<std::string> amp_variables(const Graph& graph, const NodeSet& kept,
                                       const AmpLists& lists) {
  constexpr std::array names{"ALLOW", "INFER", "DENY", "CLEAR"};
  std::map<std::string, std::set<std::string_view>> types;
  for (const NodeId id : kept) {
    const Node& node = graph.nodes[id];
    const AmpList list = lists.of(graph, node);
    if (list == AmpList::deny || list == AmpList::none) continue;
    types[fmt::format("{}LIST_REMOVE", names.at(static_cast<size_t>(list)))].insert(node.type);
    types["DENYLIST_ADD"].insert(node.type);
  }
  std::vector<std::string> settings;
  for (const auto& [change, ops] : types)
    settings.push_back(
        fmt::format("TF_AUTO_MIXED_PRECISION_GRAPH_REWRITE_{}={}", change, fmt::join(ops, ",")));
  return settings;
}

}  // namespace

fact::KeepList keep_list(const Graph& graph, const NodeSet& kept, const AmpLists& lists) {
  fact::KeepList list{graph.framework};
  for (const NodeId id : kept) list.ops.push_back(graph.nodes[id].name);
  if (graph.framework == Framework::tensorflow)
    list.amp_variables = amp_variables(graph, kept, lists);
  return list;
}

}  // namespace opdiff
