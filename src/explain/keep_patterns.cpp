#include "explain/keep_patterns.h"

#include <algorithm>
#include <cctype>
#include <map>

namespace opdiff {
namespace {

constexpr size_t most_names = 6;

// The modules that hold no other, and of whose ops at least half are wanted.
std::set<std::string> mostly_wanted_modules(const Graph& graph, const std::set<NodeId>& nodes) {
  std::map<std::string, int> balance;
  for (const Node& node : graph.nodes) --balance[node.source.module];
  for (const NodeId id : nodes) balance[graph.nodes[id].source.module] += 2;
  std::set<std::string> modules;
  for (const auto& [module, surplus] : balance) {
    const auto inner = balance.lower_bound(module + '.');
    const bool is_leaf = inner == balance.end() || !inner->first.starts_with(module + '.');
    if (!module.empty() && is_leaf && surplus >= 0) modules.insert(module);
  }
  return modules;
}

}  // namespace

std::string any_number(std::string_view name) {
  std::string glob;
  bool in_number = false;
  for (const char c : name) {
    const bool digit = std::isdigit(static_cast<unsigned char>(c)) != 0;
    if (std::string_view("*?[\\").find(c) != std::string_view::npos) glob += '\\';
    if (!digit || !in_number) glob += digit ? '*' : c;
    in_number = digit;
  }
  return glob;
}

std::vector<std::string> keep_patterns(const Graph& graph, const std::set<NodeId>& nodes) {
  const bool shorten = nodes.size() > most_names;
  const std::set<std::string> modules =
      shorten ? mostly_wanted_modules(graph, nodes) : std::set<std::string>();
  std::vector<std::string> names;
  std::map<std::string, std::set<std::string>> alike;
  for (const NodeId id : nodes) {
    const Node& node = graph.nodes[id];
    names.push_back(modules.contains(node.source.module) ? node.source.module : node.name);
    alike[any_number(names.back())].insert(names.back());
  }
  std::vector<std::string> patterns;
  for (const std::string& name : names) {
    const std::string glob = any_number(name);
    const bool merges = shorten && alike[glob].size() > 2 && glob != "*";
    const std::string& pattern = merges ? glob : name;
    if (std::ranges::count(patterns, pattern) == 0) patterns.push_back(pattern);
  }
  return patterns;
}

}  // namespace opdiff
