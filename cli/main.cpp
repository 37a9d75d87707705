#include <unistd.h>

#include <cstdlib>
#include <iostream>

#include "cli/app.h"
#include "cli/crash_handler.h"

namespace {

opdiff::cli::Stream stream(std::ostream& text, int descriptor) {
  const auto setting = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string_view(value == nullptr ? "" : value);
  };
  const bool is_terminal = isatty(descriptor) != 0 && setting("TERM") != "dumb";
  return {&text, is_terminal, is_terminal && setting("NO_COLOR").empty()};
}

}  // namespace

int main(int argc, char** argv) {
  opdiff::cli::install_crash_handler();
  return opdiff::cli::run_app({argv + 1, argv + argc},
                              {stream(std::cout, STDOUT_FILENO), stream(std::cerr, STDERR_FILENO)});
}
