#include "reports/sentences/next_step.h"

#include <filesystem>

#include "core/text.h"

namespace opdiff::reports {
namespace {

struct NextTool {
  std::string command;
  std::string flag;
  std::string output;
  std::string purpose;
};

std::string fixed_name(const std::string& model) {
  const std::string ending = std::filesystem::path(model).extension();
  if (ending == ".onnx") return "fixed.onnx";
  // A capture may hold either kind.
  return ending == ".h5" ? "fixed-model" : "fixed.pb";
}

NextTool next_tool(const RunReport& result) {
  if (result.quantisation && !result.quantisation->excluded.empty() &&
      result.quantisation->explains_drift && !result.fix &&
      fixed_name(result.model) == "fixed.onnx") {
    return {
        "fix", "-o", "fixed.onnx",
        "That finds a few ops to leave out, writes such a model, and lists them for other tools."};
  }
  if (result.conversion)
    return {"run", "--trace", "case.h5", "That packs both models and their inputs into one file."};
  const Format format = result.target.precision.value_or(Format::fp32);
  if (!result.fix && result.culprit && is_of_precision(result.culprit->cause) &&
      (format == Format::fp16 || format == Format::bf16)) {
    return {"fix", "-o", fixed_name(result.model),
            "That searches for the ops that must stay in FP32, and writes such a model."};
  }
  if (result.target.is_live && result.culprit && result.culprit->cause == Cause::wrong_result)
    return {"reduce", "-o", "reproducer", "That writes this one call as a script with its data."};
  return {"reduce", "-o", "reproducer",
          "That writes the smallest graph and data that fail for the same cause."};
}

}  // namespace

void add_next_step(const RunReport& result, std::vector<Section>& sections) {
  // The place in the program is all there is to show.
  if (result.culprit && (result.culprit->cause == Cause::wrong_gradient ||
                         (result.target.is_live && result.conversion)))
    return;
  const NextTool tool = next_tool(result);
  std::vector<std::string> words = result.arguments;
  // A model or tensors in memory have no command.
  if (words.empty()) {
    const std::string keyword = tool.command == "run" ? "trace" : "to";
    sections.push_back({"Next", fmt::format("Call {} with the same arguments and {}=\"{}\"",
                                            tool.command == "run" ? "it again" : tool.command,
                                            keyword, tool.output)});
  } else {
    words[0] = tool.command;
    words.insert(std::ranges::find(words, "--"), {tool.flag, tool.output});
    sections.push_back({"Next", "opdiff " + shell_command(words), true});
  }
  sections.push_back({"", tool.purpose, false, true});
}

}  // namespace opdiff::reports
