#include "reports/html/trade_plot.h"

#include <fmt/format.h>

#include "core/text.h"
#include "reports/sentences/quantisation.h"

namespace opdiff::reports {
namespace {

class TradeAxes {
 public:
  static constexpr double left = 52;
  static constexpr double right = 600;
  static constexpr double top = 20;
  static constexpr double bottom = 200;

  explicit TradeAxes(const QuantisationReport& found) : drift_(found.tolerance) {
    for (const TradePoint& point : found.trade) {
      share_ = std::max(share_, point.share);
      if (std::isfinite(point.drift)) drift_ = std::max(drift_, point.drift);
    }
    // Four ticks then fall on round numbers.
    const auto rounded_up = [](double x) {
      const double unit = 4 * std::pow(10, std::floor(std::log10(x / 4)));
      return std::ceil(x / unit) * unit;
    };
    share_ = std::min(rounded_up(share_), 1.0);
    drift_ = rounded_up(std::clamp(drift_, 1e-9, 1e30));
  }

  double x_of(double share) const { return left + (right - left) * std::min(share / share_, 1.0); }
  double y_of(double drift) const {
    return bottom - (bottom - top) * std::min(drift / drift_, 1.0);
  }

  std::string ticks() const {
    std::string svg;
    for (const double part : {0.0, 0.25, 0.5, 0.75, 1.0}) {
      const double y = y_of(part * drift_);
      svg += rule(y, "grid") + label(left - 6, y + 4, "end", number(part * drift_)) +
             label(x_of(part * share_), bottom + 18, "middle", percent(part * share_));
    }
    return svg;
  }

  static std::string rule(double y, std::string_view kind) {
    return fmt::format(R"(<path class="{}" d="M{} {:.1f}H{}"/>)", kind, left, y, right);
  }
  // The text is opdiff's own.
  static std::string label(double x, double y, std::string_view kind, std::string_view text) {
    return fmt::format(R"(<text class="{}" x="{:.1f}" y="{:.1f}">{}</text>)", kind, x, y, text);
  }

 private:
  double share_ = 0.01;
  double drift_;
};

}  // namespace

std::string trade_plot(const QuantisationReport& found) {
  if (found.trade.size() < 2) return {};
  const TradeAxes axes(found);
  const double limit = axes.y_of(found.tolerance);
  std::string svg = axes.ticks() + TradeAxes::rule(limit, "limit") +
                    TradeAxes::label(TradeAxes::right, limit - 6, "end of-limit", "tolerance");
  std::string path;
  std::string marks;
  for (const TradePoint& point : found.trade) {
    const double x = axes.x_of(point.share);
    const double y = axes.y_of(point.drift);
    path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : 'L', x, y);
    marks += fmt::format(R"(<circle class="bar target" cx="{:.1f}" cy="{:.1f}" r="4"/>)", x, y) +
             TradeAxes::label(x + 6, y - 6, "strong haloed", std::to_string(point.excluded));
  }
  svg += TradeAxes::label((TradeAxes::left + TradeAxes::right) / 2, TradeAxes::bottom + 38,
                          "middle", "share of the multiplications left unquantised");
  return fmt::format(
      R"(<figure id="trade"><figcaption>Drift as the costliest ops are left out, with their )"
      R"(number</figcaption><svg viewBox="0 0 630 246" role="img" aria-label="Drift against the )"
      R"(share left unquantised">{}<path class="curve target" d="{}"/>{}</svg></figure>)"
      "\n",
      svg, path, marks);
}

}  // namespace opdiff::reports
