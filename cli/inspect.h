#pragma once

#include "cli/console.h"
#include "cli/options.h"

namespace opdiff::cli {

ExitCode inspect_command(const InspectOptions& options, const Console& console);

}  // namespace opdiff::cli
