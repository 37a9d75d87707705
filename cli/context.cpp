#include "cli/context.h"

#include <algorithm>
#include <set>

namespace opdiff::cli {
namespace {

// This run's arguments with the cure's flags, less those that it replaces or that write files.
std::vector<std::string> command_with(const std::vector<std::string>& arguments,
                                      const std::vector<std::string>& flags) {
  std::set<std::string> dropped{"--json", "--save-outputs", flags.front()};
  dropped.erase("--keep-fp32");
  std::vector<std::string> command;
  for (size_t index = 0; index < arguments.size(); ++index) {
    const std::string& word = arguments[index];
    if (!dropped.contains(word.substr(0, word.find('=')))) command.push_back(word);
    if (dropped.contains(word)) ++index;
  }
  command.insert(std::ranges::find(command, "--"), flags.begin(), flags.end());
  return command;
}

}  // namespace

void add_context(const RunOptions& options, const Loaded& loaded, Result& result) {
  std::vector<std::string>& notes = result.notes;
  const Graph& graph = loaded.program.graph();
  notes.insert(notes.end(), graph.notes.begin(), graph.notes.end());
  notes.insert(notes.end(), loaded.notes.begin(), loaded.notes.end());
  if (!loaded.generated.inputs.empty()) {
    notes.push_back(describe(loaded.generated) +
                    " Random data can hide or invent an overflow; --inputs takes real data.");
  }
  if (result.cure && !result.cure->flags.empty()) {
    result.cure->command = command_with(options.arguments, result.cure->flags);
  }
  const bool halved = options.precision == "fp16" || options.precision == "bf16";
  if (halved && result.culprit && is_of_precision(result.culprit->cause)) {
    notes.emplace_back(
        "Policy all converts every op, as a converter would. That is harsher than PyTorch's "
        ".half(), whose code casts to FP32 in places that an FP32 export forgets. To judge that, "
        "export the half model and run it without --precision.");
  }
}

}  // namespace opdiff::cli
