#include "cli/progress_bar.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace opdiff::cli {
namespace {

constexpr int64_t bar_width = 20;
constexpr std::string_view wipe_line = "\r\x1b[K";

}  // namespace

void ProgressBar::wipe() {
  if (std::exchange(drawn_, false)) *stream_.text << wipe_line << std::flush;
}

std::string ProgressBar::time_left(Mark now, int64_t total) {
  Mark& start = starts_.try_emplace(total, now).first->second;
  if (now.done < start.done) start = now;
  const double seconds = std::chrono::duration<double>(now.time - start.time).count();
  if (seconds < 2 || now.done == start.done) return {};
  const double left =
      seconds * static_cast<double>(total - now.done) / static_cast<double>(now.done - start.done);
  return left < 90 ? fmt::format(", {:.0f} s left", std::ceil(left))
                   : fmt::format(", {:.0f} min left", left / 60);
}

void ProgressBar::show(std::string_view stage, int64_t done, int64_t total, Clock::time_point now) {
  constexpr std::chrono::milliseconds redraw_interval(80);
  look_ = now + redraw_interval;
  const std::string count =
      fmt::format("{} of {}{}", std::min(done + 1, total), total, time_left({now, done}, total));
  if (now < due_) return;
  due_ = now + (stream_.is_terminal ? redraw_interval : log_interval);
  drawn_ = stream_.is_terminal;
  const std::string filled(bar_width * done / std::max<int64_t>(total, 1), '#');
  *stream_.text << (drawn_ ? fmt::format("{}{:<28}[{:.<{}}] {}", wipe_line, stage, filled,
                                         bar_width, count)
                           : fmt::format("opdiff: {}: {}\n", stage, count))
                << std::flush;
}

}  // namespace opdiff::cli
