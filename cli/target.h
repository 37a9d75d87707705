#pragma once

#include "cli/hardware.h"
#include "verdict/diagnose.h"

namespace opdiff::cli {

// Fills in `target` as it goes, so that a failure is reported against the right one.
Backends choose_backends(const RunOptions& options, Hardware& hardware, TargetReport& target);

}  // namespace opdiff::cli
