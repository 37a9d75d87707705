#pragma once

#include "api/devices.h"
#include "explain/diagnose.h"

namespace opdiff::api {

// Fills in `target` as it goes, so that a failure is reported against the right one.
Backends choose_backends(const RunOptions& options, Policy& policy, Devices& devices,
                         TargetReport& target);

}  // namespace opdiff::api
