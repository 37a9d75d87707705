#pragma once

#include "cli/console.h"
#include "cli/options.h"

namespace opdiff::cli {

// `opdiff doctor`. Throws Error for bad usage.
ExitCode doctor_command(const DoctorOptions& options, const Console& console);

}  // namespace opdiff::cli
