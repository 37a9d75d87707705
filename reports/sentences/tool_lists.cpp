#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/text.h"
#include "reports/sentences/commands.h"
#include "reports/sentences/facts.h"

namespace opdiff::reports {

std::vector<fact::ToolList> tool_lists(const fact::KeepLists& lists) {
  if (const auto* saved = std::get_if<std::vector<fact::ToolList>>(&lists)) return *saved;
  const auto& kept = std::get<fact::KeepList>(lists);
  if (kept.ops.empty()) return {};
  std::vector<std::string> flags;
  std::vector<std::string> literals;
  // ModelOpt matches each as a regular expression, from the start of a name.
  std::vector<std::string> expressions{"--nodes_to_exclude"};
  for (const std::string& name : kept.ops) {
    flags.insert(flags.end(), {"--keep-fp32", with_backslashes(name, "*?[\\")});
    literals.push_back(python_string(name));
    expressions.push_back('^' + with_backslashes(name, ".^$*+?{}[]\\|()") + '$');
  }
  std::vector<fact::ToolList> all{{"opdiff", shell_command(flags)}};
  if (kept.framework == Framework::onnx) {
    all.push_back(
        {"onnxconverter-common", fmt::format("node_block_list=[{}]", fmt::join(literals, ", "))});
    all.push_back({"ModelOpt", shell_command(expressions)});
  } else if (!kept.amp_variables.empty()) {
    all.push_back({"TensorFlow, for all ops of these types", shell_command(kept.amp_variables)});
  }
  return all;
}

}  // namespace opdiff::reports
