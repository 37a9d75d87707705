#pragma once

#include <string>

#include "opdiff/watch_report.h"

namespace opdiff::watch {

// What to change, in PyTorch's terms. It is advice, and has not been tried on the program.
std::string cure_of(const Culprit& culprit);
std::string cure_in_tensorflow(const Culprit& culprit);

}  // namespace opdiff::watch
