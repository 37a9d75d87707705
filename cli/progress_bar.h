#pragma once

#include <chrono>
#include <string_view>

#include "cli/console.h"

namespace opdiff::cli {

// One line that is redrawn on a terminal, and wiped at the end. Elsewhere it prints nothing.
class ProgressBar {
 public:
  using Clock = std::chrono::steady_clock;

  // A run that is over within `delay` never shows it.
  explicit ProgressBar(Stream stream, Clock::duration delay = std::chrono::milliseconds(200))
      : stream_(stream), due_(Clock::now() + delay) {}
  ~ProgressBar() { wipe(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  bool is_due() const { return stream_.is_terminal && Clock::now() >= due_; }
  void show(std::string_view stage, int64_t done, int64_t total);
  void wipe();

 private:
  Stream stream_;
  Clock::time_point due_;
  bool drawn_ = false;
};

}  // namespace opdiff::cli
