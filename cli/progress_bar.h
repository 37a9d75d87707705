#pragma once

#include <chrono>
#include <map>
#include <string>
#include <string_view>

#include "cli/console.h"

namespace opdiff::cli {

// One line that is redrawn on a terminal, and wiped at the end. Elsewhere, as in a CI log, it
// prints a plain line once a minute.
class ProgressBar {
 public:
  using Clock = std::chrono::steady_clock;

  // A run that is over within `delay` never shows it.
  explicit ProgressBar(Stream stream, Clock::duration delay = std::chrono::milliseconds(200))
      : stream_(stream), due_(Clock::now() + (stream.is_terminal ? delay : log_interval)) {}
  ~ProgressBar() { wipe(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  bool is_due(Clock::time_point now = Clock::now()) const { return now >= look_ || now >= due_; }
  void show(std::string_view stage, int64_t done, int64_t total,
            Clock::time_point now = Clock::now());
  // The pace so far says nothing of what comes next.
  void end_stage() { starts_.clear(); }
  void wipe();

 private:
  static constexpr Clock::duration log_interval = std::chrono::minutes(1);

  struct Mark {
    Clock::time_point time;
    int64_t done;
  };

  // Empty until the pace is known.
  std::string time_left(Mark now, int64_t total);

  Stream stream_;
  Clock::time_point due_;
  Clock::time_point look_;  // when it next wants to learn the pace
  // By their totals, since the passes over a model and over its original take turns.
  std::map<int64_t, Mark> starts_;
  bool drawn_ = false;
};

}  // namespace opdiff::cli
