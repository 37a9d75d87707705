#include "cli/context.h"

#include <algorithm>
#include <set>

#include "cli/policy.h"
#include "reports/sentences/commands.h"

namespace opdiff::cli {

std::vector<std::string> without_flags(const std::vector<std::string>& arguments,
                                       const std::set<std::string>& flags) {
  std::vector<std::string> kept;
  for (size_t index = 0; index < arguments.size(); ++index) {
    const std::string& word = arguments[index];
    if (!flags.contains(word.substr(0, word.find('=')))) kept.push_back(word);
    if (flags.contains(word)) ++index;
  }
  return kept;
}

std::vector<std::string> essential_arguments(const RunOptions& options) {
  std::vector<std::string> arguments = without_flags(
      options.arguments, {"--json", "--html", "--junit", "--markdown", "--save-outputs", "--trace",
                          "--trace-tensors", "--break-at", "-o", "--output", "--headroom"});
  std::erase_if(arguments, [](const std::string& word) {
    return word == "--break" || word == "--anonymize" ||
           (word.starts_with("-o") && word.size() > 2);
  });
  if (!arguments.empty()) arguments[0] = "run";
  return arguments;
}

void add_context(const RunOptions& options, const Policy& policy, const PreparedSample& loaded,
                 RunReport& result) {
  std::vector<fact::Note>& notes = result.notes;
  const Graph& graph = loaded.program.graph();
  notes.insert(notes.end(), graph.notes.begin(), graph.notes.end());
  notes.insert(notes.end(), loaded.notes.begin(), loaded.notes.end());
  if (!loaded.generated.inputs.inputs.empty()) notes.emplace_back(loaded.generated.inputs);
  if (!loaded.generated.initialised.empty())
    notes.emplace_back(fact::InitialisedVariables{loaded.generated.initialised});
  for (const fact::Note& note : policy_notes(policy, graph)) notes.push_back(note);
  result.arguments = essential_arguments(options);
  if (result.cure) result.cure->command = reports::cure_command(result);
  const bool halved =
      policy.kind == PolicyKind::all && policy.precision.value_or(Format::fp32) < Format::tf32;
  if (halved && !loaded.recording && result.culprit && is_of_precision(result.culprit->cause)) {
    notes.emplace_back(fact::HarshPolicy{graph.framework});
  }
}

}  // namespace opdiff::cli
