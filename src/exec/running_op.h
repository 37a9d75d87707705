#pragma once

// Which op is running, for a backtrace and for the last words of a process that dies.

#include <array>
#include <functional>

namespace opdiff {

// The names are safe to print, and outlive the graph.
struct LatestOp {
  std::array<char, 1024> name;
  std::array<char, 128> type;
  volatile bool finished;  // an exception leaves it unfinished
};

// Calls `work` in a frame whose arguments a debugger shows as text. Only one thread runs ops.
void run_op(const char* op, const char* type, const std::function<void()>& work);

// Null if no op has begun. A signal handler may call it.
const LatestOp* latest_op();
void forget_latest_op();

}  // namespace opdiff
