#pragma once

#include <string>

namespace opdiff::cli {

// "while running gram (MatMul)", or "after" it; empty if no op has begun.
std::string when_among_ops();

// From now on, a signal that ends the process first removes unfinished files and names the op.
void install_crash_handler();

}  // namespace opdiff::cli
