#include "core/text.h"

#include <doctest/doctest.h>

#include <sstream>

#include "cli/progress_bar.h"

namespace opdiff {
namespace {

TEST_CASE("numbers have three digits, and whole ones stay exact") {
  CHECK(number(65504) == "65504");
  CHECK(number(3.14159e7) == "3.14e7");
  CHECK(number(0.000123456) == "0.000123");
  CHECK(number(1e-12) == "1e-12");
}

TEST_CASE("text from a file cannot steer the terminal") {
  CHECK(printable("a\x1b[2J\n") == "a\\x1b[2J\\x0a");
  CHECK(printable("\xc2\x9b") == "\\xc2\\x9b");
  CHECK(printable("gain/µ\xff") == "gain/µ\\xff");
}

TEST_CASE("a name stays one word in a shell") {
  CHECK(shell_word("layer.0/Add") == "layer.0/Add");
  CHECK(shell_word("$(a) b's") == R"('$(a) b'\''s')");
  CHECK(shell_word("a\n'") == R"($'a\x0a\x27')");
}

TEST_CASE("the progress bar draws on a terminal alone, and wipes itself") {
  const auto drawn = [](bool is_terminal) {
    std::ostringstream text;
    cli::ProgressBar({&text, is_terminal}, {}).show("Running", 1, 3);
    return text.str();
  };
  CHECK(drawn(true) == "\r\x1b[KRunning                     [######..............] 2 of 3\r\x1b[K");
  CHECK(drawn(false).empty());
}

TEST_CASE("a log gets a line a minute, with the time that is left at the pace so far") {
  using std::chrono::seconds;
  std::ostringstream text;
  cli::ProgressBar bar({&text, false});
  const auto start = cli::ProgressBar::Clock::now();
  for (int step = 0; step < 30; ++step) bar.show("Running", step, 30, start + seconds(5 * step));
  CHECK(text.str() ==
        "opdiff: Running: 13 of 30, 2 min left\nopdiff: Running: 25 of 30, 30 s left\n");
}

}  // namespace
}  // namespace opdiff
