#pragma once

#include "cli/console.h"
#include "cli/options.h"

namespace opdiff::cli {

ExitCode report_command(const SavedOptions& options, const Console& console);

}  // namespace opdiff::cli
