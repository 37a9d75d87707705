#pragma once

#include "cli/console.h"
#include "cli/options.h"

namespace opdiff::cli {

ExitCode diff_command(const DiffOptions& options, const Console& console);

}  // namespace opdiff::cli
