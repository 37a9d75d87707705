#pragma once

#include <ostream>

namespace opdiff::cli {

struct Stream {
  std::ostream* text;
  bool is_terminal = false;
  bool has_colour = false;
};

struct Console {
  Stream out;
  Stream error;
};

enum ExitCode : uint8_t { success = 0, diverged = 1, bad_input = 2, incomplete = 3 };

}  // namespace opdiff::cli
