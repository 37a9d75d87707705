#pragma once

#include <functional>

namespace opdiff {

// Calls `work` in a frame whose arguments a debugger shows as text, so that a backtrace names the
// op.
void run_op(const char* op, const char* type, const std::function<void()>& work);

}  // namespace opdiff
