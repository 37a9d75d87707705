#pragma once

#include "cli/console.h"
#include "cli/options.h"

namespace opdiff::cli {

ExitCode fix_command(const FixOptions& options, const Console& console);

}  // namespace opdiff::cli
