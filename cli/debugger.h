#pragma once

#include "opdiff/listener.h"
namespace opdiff::cli {

bool is_being_debugged();

// Stops in a frame that holds the snapshot as plain C data, and returns when the user continues.
// Harmless if the tracer is no debugger.
void stop_in_debugger(const OpSnapshot& snapshot);

}  // namespace opdiff::cli
