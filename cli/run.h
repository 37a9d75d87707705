#pragma once

#include "cli/console.h"
#include "cli/options.h"

namespace opdiff::cli {

// `opdiff run`. Throws Error for bad usage or input.
ExitCode run_command(const RunOptions& options, const Console& console);

}  // namespace opdiff::cli
