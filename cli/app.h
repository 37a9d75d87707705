#pragma once

#include <string>
#include <vector>

#include "cli/console.h"

namespace opdiff::cli {

// All of the program but main. It throws nothing, and gives the exit code.
int run_app(const std::vector<std::string>& arguments, const Console& console);

}  // namespace opdiff::cli
