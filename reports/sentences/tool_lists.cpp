#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/text.h"
#include "reports/sentences/commands.h"
#include "reports/sentences/facts.h"

namespace opdiff::reports {

namespace {

// ModelOpt matches each as a regular expression, from the start of a name.
std::string whole_name_pattern(const std::string& name) {
  return '^' + with_backslashes(name, ".^$*+?{}[]\\|()") + '$';
}

std::vector<fact::ToolList> exclusion_lists(const fact::ExclusionList& excluded) {
  if (excluded.ops.empty()) return {};
  std::vector<std::string> flags;
  std::vector<std::string> nodes;
  std::vector<std::string> expressions{"--nodes_to_exclude"};
  std::vector<std::string> modules;
  bool has_modules = true;
  for (const OpName& op : excluded.ops) {
    flags.insert(flags.end(), {"--keep-fp32", with_backslashes(op.name, "*?[\\")});
    nodes.push_back(python_string(op.name));
    // Its dynamic quantiser first makes a MatMul of a Gemm, under this name.
    if (op.type == "Gemm") nodes.push_back(python_string(op.name + "_MatMul"));
    expressions.push_back(whole_name_pattern(op.name));
    has_modules &= !op.source.module.empty();
    const std::string module = python_string(op.source.module.empty() ? op.name : op.source.module);
    if (std::ranges::count(modules, module) == 0) modules.push_back(module);
  }
  // These two go by the names of PyTorch's modules.
  const std::string caveat = has_modules ? "" : ", once the names are those of your modules";
  return {
      {"opdiff", shell_command(flags)},
      {"onnxruntime.quantization", fmt::format("nodes_to_exclude=[{}]", fmt::join(nodes, ", "))},
      {"ModelOpt", shell_command(expressions)},
      {"llm-compressor" + caveat, fmt::format("ignore=[{}]", fmt::join(modules, ", "))},
      {"torchao" + caveat, fmt::format("filter_fn=lambda module, name: isinstance(module, "
                                       "torch.nn.Linear) and name not in {{{}}}",
                                       fmt::join(modules, ", "))}};
}

}  // namespace

std::vector<fact::ToolList> tool_lists(const fact::KeepLists& lists) {
  if (const auto* excluded = std::get_if<fact::ExclusionList>(&lists))
    return exclusion_lists(*excluded);
  if (const auto* saved = std::get_if<std::vector<fact::ToolList>>(&lists)) return *saved;
  const auto& kept = std::get<fact::KeepList>(lists);
  if (kept.ops.empty()) return {};
  std::vector<std::string> flags;
  std::vector<std::string> literals;
  std::vector<std::string> expressions{"--nodes_to_exclude"};
  for (const std::string& name : kept.ops) {
    flags.insert(flags.end(), {"--keep-fp32", with_backslashes(name, "*?[\\")});
    literals.push_back(python_string(name));
    expressions.push_back(whole_name_pattern(name));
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
