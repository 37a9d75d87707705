#pragma once

// The commands, their flags and their help.

#include <variant>

#include "cli/console.h"
#include "cli/options.h"

namespace opdiff::cli {

// An exit code means that the help or the version has been printed, and nothing is left to do.
using Command = std::variant<ExitCode, RunOptions, FixOptions, ReduceOptions, InspectOptions,
                             DiffOptions, SavedOptions, DoctorOptions>;

// Throws InputError.
Command parse_command_line(const std::vector<std::string>& arguments, const Console& console);

}  // namespace opdiff::cli
