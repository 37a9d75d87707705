#include "tools/fix/tool_lists.h"

#include <fmt/format.h>

#include <cctype>

#include "core/text.h"

namespace opdiff {
namespace {

std::string with_backslashes(std::string_view text, std::string_view specials) {
  std::string result;
  for (const char c : text) {
    if (specials.find(c) != std::string_view::npos) result += '\\';
    result += c;
  }
  return result;
}

// Python reads \xNN as a character, so a name whose bytes are not printable goes as bytes.
std::string python_string(const std::string& name) {
  const std::string quoted = with_backslashes(name, "\\\"");
  if (printable(quoted) == quoted) return '"' + quoted + '"';
  std::string bytes;
  for (const unsigned char c : quoted)
    bytes +=
        c >= 0x20 && c < 0x7f ? std::string(1, static_cast<char>(c)) : fmt::format("\\x{:02x}", c);
  return fmt::format("b\"{}\".decode()", bytes);
}

// Each of its lists is by type, and an op must leave one to join another.
std::string amp_variables(const Graph& graph, const NodeSet& kept, const AmpLists& lists) {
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
  return shell_command(settings);
}

}  // namespace

std::vector<ToolList> tool_lists(const Graph& graph, const NodeSet& kept, const AmpLists& lists) {
  if (kept.empty()) return {};
  std::vector<std::string> flags;
  std::vector<std::string> literals;
  // ModelOpt matches each as a regular expression, from the start of a name.
  std::vector<std::string> expressions{"--nodes_to_exclude"};
  for (const NodeId id : kept) {
    const std::string& name = graph.nodes[id].name;
    flags.insert(flags.end(), {"--keep-fp32", with_backslashes(name, "*?[\\")});
    literals.push_back(python_string(name));
    expressions.push_back('^' + with_backslashes(name, ".^$*+?{}[]\\|()") + '$');
  }
  std::vector<ToolList> all{{"opdiff", shell_command(flags)}};
  if (graph.framework == Framework::onnx) {
    all.push_back(
        {"onnxconverter-common", fmt::format("node_block_list=[{}]", fmt::join(literals, ", "))});
    all.push_back({"ModelOpt", shell_command(expressions)});
  } else if (const std::string variables = amp_variables(graph, kept, lists); !variables.empty()) {
    all.push_back({"TensorFlow, for all ops of these types", variables});
  }
  return all;
}

}  // namespace opdiff
