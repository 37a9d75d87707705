#include <fmt/format.h>

#include <sstream>

#include "core/text.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

// A command as the manual has it, from any folder, and on the emulation even if there is a GPU.
Outcome call_as_printed(std::string_view command) {
  Words arguments;
  for (const std::string_view word : words_of(command))
    arguments.push_back(word.starts_with("samples/") ? project_file(std::string(word))
                                                     : std::string(word));
  if (arguments[0] == "run" && std::ranges::count(arguments, "--recorded") == 0)
    arguments.insert(arguments.end(), {"--target", "emulated"});
  return call(arguments);
}

TEST_CASE("every sample gives the answer that the manual prints") {
  constexpr std::string_view prompt = "$ opdiff ";
  std::istringstream page(read_file(project_file("docs/samples.md")));
  std::optional<Outcome> outcome;
  int commands = 0;
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with("```")) {
      outcome.reset();
    } else if (line.starts_with(prompt)) {
      outcome = call_as_printed(line.substr(prompt.size()));
      ++commands;
    } else if (outcome) {
      INFO(outcome->out, outcome->error, "\nshould say: ", line);
      CHECK(outcome->says(fmt::format("{}", fmt::join(words_of(line), " "))));
    }
  }
  CHECK(commands == 9);
}

}  // namespace
}  // namespace opdiff::test
