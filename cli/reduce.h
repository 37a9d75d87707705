#pragma once

#include "cli/console.h"
#include "cli/options.h"

namespace opdiff::cli {

ExitCode reduce_command(const ReduceOptions& options, const Console& console);

}  // namespace opdiff::cli
