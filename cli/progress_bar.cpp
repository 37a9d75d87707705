#include "cli/progress_bar.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace opdiff::cli {
namespace {

constexpr int64_t bar_width = 30;
constexpr std::string_view wipe_line = "\r\x1b[K";

}  // namespace

void ProgressBar::wipe() {
  if (std::exchange(drawn_, false)) *stream_.text << wipe_line << std::flush;
}

void ProgressBar::show(std::string_view stage, int64_t done, int64_t total) {
  if (!is_due()) return;
  due_ = Clock::now() + std::chrono::milliseconds(80);
  drawn_ = true;
  const std::string filled(bar_width * done / std::max<int64_t>(total, 1), '#');
  *stream_.text << fmt::format("{}{:<28}[{:.<{}}] {} of {}", wipe_line, stage, filled, bar_width,
                               std::min(done + 1, total), total)
                << std::flush;
}

}  // namespace opdiff::cli
