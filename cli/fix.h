#pragma once

#include "cli/console.h"
#include "cli/options.h"

namespace opdiff::cli {

ExitCode fix_command(const FixOptions& fix, const Console& console);

}  // namespace opdiff::cli
