#pragma once

// The commands, their flags and their help.

#include <string>
#include <variant>
#include <vector>

#include "cli/console.h"
#include "opdiff/option_text.h"

namespace opdiff::cli {

struct Command {
  std::string name;
  Request request;
  std::vector<std::string> files;  // of `diff` and `report`
  bool anonymize = false;
  bool is_verbose = false;
};

// An exit code means that the help or the version has been printed, and nothing is left to do.
// Throws InputError.
std::variant<ExitCode, Command> parse_command_line(const std::vector<std::string>& words,
                                                   const Console& console);

}  // namespace opdiff::cli
