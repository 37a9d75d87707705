#pragma once

#include <span>

#include "opdiff/watch_report.h"

namespace opdiff::watch {

// One report for the ranks of one run. Its culprit is the earliest that a rank made itself, and
// not one that it only received.
WatchReport merge(std::span<const WatchReport> reports);

}  // namespace opdiff::watch
