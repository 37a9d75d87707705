#pragma once

#include <string>

namespace opdiff::cli {

// Keeps the latest op for the last words of a process that dies. Only one thread may call these.
void note_op_begin(const std::string& name, const std::string& type);
void note_op_end();
void forget_latest_op();

// "while running gram (MatMul)", or "after" it; empty if no op has begun.
std::string when_among_ops();

// From now on, a signal that ends the process first removes unfinished files and names the op.
void install_crash_handler();

}  // namespace opdiff::cli
