#pragma once

#include "cli/command_line.h"

namespace opdiff::cli {

// Makes the library's call, writes the reports, and gives the exit code. Throws Error.
ExitCode carry_out(Command& command, const std::vector<std::string>& words, const Console& console);

}  // namespace opdiff::cli
