#include <fmt/format.h>

#include <cmath>

#include "core/text.h"
#include "reports/html/elements.h"
#include "reports/html/files.h"
#include "reports/html/html.h"
#include "reports/markup.h"
#include "reports/watch/formats.h"
#include "reports/watch/range_plot.h"
#include "reports/watch/sentences.h"

namespace opdiff::watch {
namespace {

using reports::tag;

constexpr size_t plots_in_view = 12;

// A cure has its code in backticks.
std::string with_code(std::string_view text) {
  std::string html;
  bool is_code = false;
  for (const char letter : reports::escaped(text)) {
    if (letter != '`') {
      html += letter;
    } else {
      html += is_code ? "</code>" : "<code>";
      is_code = !is_code;
    }
  }
  return is_code ? html + "</code>" : html;
}

std::string summary_section(const WatchReport& report) {
  std::string html = fmt::format(R"(<p class="tested"><strong class="verdict {}">{}</strong></p>)",
                                 name_of(report.verdict), uppercase(name_of(report.verdict)));
  html += tag("h1", headline(report));
  if (report.culprit) {
    for (const std::string& line : whereabouts(report.culprit->suspect))
      html += "<p>" + tag("code", line) + "</p>\n";
    html += tag("p", summary_of(*report.culprit), R"(class="lead")");
    html += reports::html_table(tensor_table(*report.culprit), "The culprit's tensors");
  }
  html += "<dl>\n";
  for (const Paragraph& each : paragraphs(report, 50))
    html += (each.label.empty() ? "" : tag("dt", each.label)) + "<dd>" + with_code(each.text) +
            "</dd>\n";
  return html + "</dl>\n" + tag("p", coverage(report), R"(class="quiet")");
}

std::string ranges_section(const WatchReport& report) {
  if (report.ranges.empty()) return "";
  std::vector<const ModuleRange*> ranges;
  for (const ModuleRange& range : report.ranges) ranges.push_back(&range);
  std::ranges::stable_sort(ranges, std::greater(),
                           [](const ModuleRange* x) { return peak_of(*x); });
  const auto plots = [&](std::span<const ModuleRange* const> some) {
    std::string html = R"(<div class="plots">)";
    for (const ModuleRange* range : some)
      html += "<figure>" + tag("figcaption", range->module) + range_plot(*range) + "</figure>\n";
    return html + "</div>\n";
  };
  const size_t shown = std::min(ranges.size(), plots_in_view);
  std::string html =
      tag("h2", "Each module's range over the steps") +
      tag("p",
          "The largest finite magnitude in each module's result, on a logarithmic scale. The "
          "largest come first.",
          R"(class="quiet")") +
      plots(std::span(ranges).first(shown));
  if (shown == ranges.size()) return html;
  return html + "<details>" + tag("summary", counted(std::ssize(ranges) - shown, "more module")) +
         plots(std::span(ranges).subspan(shown)) + "</details>\n";
}

}  // namespace

std::string html_report(const WatchReport& report) {
  if (report.culprit && report.culprit->check) {
    RunReport check = *report.culprit->check;
    check.model = report.program;
    check.baseline = report.baseline;
    return reports::html_report(check);
  }
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
{}<style>
{}
.plots {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(20rem, 1fr)); gap: 0 1.5rem; }}
</style>
</head>
<body>
<main>
{}{}</main>
</body>
</html>
)",
                     tag("title", fmt::format("{}: {} - opdiff", uppercase(name_of(report.verdict)),
                                              report.program)),
                     reports::page_css, summary_section(report), ranges_section(report));
}

}  // namespace opdiff::watch
