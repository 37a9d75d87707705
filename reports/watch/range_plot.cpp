#include "reports/watch/range_plot.h"

#include <fmt/format.h>

#include <cmath>

#include "core/text.h"
#include "number/format.h"
#include "reports/markup.h"
#include "reports/watch/phrases.h"
#include "reports/watch/sentences.h"

namespace opdiff::watch {
namespace {

constexpr double plot_left = 44;
constexpr double plot_right = 330;
constexpr double plot_top = 14;
constexpr double plot_bottom = 110;

// Whole powers of ten.
struct LogAxis {
  double low = infinite_drift;
  double high = -infinite_drift;

  void include(double value) {
    if (!std::isfinite(value) || value <= 0) return;
    low = std::min(low, std::floor(std::log10(value)));
    high = std::max(high, std::floor(std::log10(value)) + 1);
  }

  double y_of(double value) const {
    const double share = (std::clamp(std::log10(std::abs(value)), low, high) - low) / (high - low);
    return plot_bottom - share * (plot_bottom - plot_top);
  }
};

std::string rule_at(double y, std::string_view kind) {
  return fmt::format(R"(<path class="{}" d="M{} {:.1f}H{}"/>)", kind, plot_left, y, plot_right);
}

std::string label_at(double x, double y, std::string_view kind, const std::string& text) {
  return fmt::format(R"(<text class="{}" x="{}" y="{:.1f}">{}</text>)", kind, x, y, text);
}

std::string curve_of(const ModuleRange& range, const LogAxis& axis) {
  const double width =
      (plot_right - plot_left) / static_cast<double>(std::max<size_t>(range.peaks.size(), 2) - 1);
  std::string path;
  for (size_t i = 0; i < range.peaks.size(); ++i) {
    if (std::isnan(range.peaks[i])) continue;
    path += fmt::format("{}{:.0f} {:.0f}", path.empty() ? 'M' : 'L',
                        plot_left + width * static_cast<double>(i), axis.y_of(range.peaks[i]));
  }
  return fmt::format(R"(<path class="curve target{}" d="{}h0"/>)",
                     range.peaks.size() == 1 ? " dots" : "", path);
}

}  // namespace

std::string range_plot(const ModuleRange& range) {
  const double limit = traits(Format::fp16).largest;
  LogAxis axis;
  for (const double peak : range.peaks) axis.include(peak);
  if (range.dtype == DType::f16) axis.include(limit);
  if (axis.low > axis.high) axis.include(1);

  const std::string description =
      fmt::format("{}, up to {}", short_name(range.dtype), number(peak_of(range)));
  std::string svg = fmt::format(R"(<svg viewBox="0 0 340 132" role="img" aria-label="{}">)",
                                reports::escaped(range.module + ": " + description));
  svg += rule_at(plot_top, "grid") + rule_at(plot_bottom, "grid");
  svg += label_at(plot_left - 4, plot_top + 4, "end", number(std::pow(10, axis.high)));
  svg += label_at(plot_left - 4, plot_bottom + 4, "end", number(std::pow(10, axis.low)));
  if (range.dtype == DType::f16) {
    svg += rule_at(axis.y_of(limit), "limit");
    svg += label_at(plot_left + 4, axis.y_of(limit) + 13, "of-limit", number(limit));
  }
  const double last =
      static_cast<double>(range.first_step) +
      static_cast<double>(range.steps_per_point) * static_cast<double>(range.peaks.size()) - 1;
  svg += label_at(plot_left, plot_bottom + 16, "", fmt::format("step {}", range.first_step));
  svg += label_at((plot_left + plot_right) / 2, plot_bottom + 16, "middle strong", description);
  svg += label_at(plot_right, plot_bottom + 16, "end", fmt::format("{:.0f}", last));
  return svg + curve_of(range, axis) + "</svg>";
}

}  // namespace opdiff::watch
