#include <fmt/format.h>

#include "core/text.h"
#include "reports/junit.h"
#include "reports/watch/formats.h"
#include "reports/watch/sentences.h"

namespace opdiff::watch {

std::string text_report(const WatchReport& report, bool colour) {
  using reports::Tone;
  constexpr std::array tones{Tone::good, Tone::bad, Tone::warning};
  reports::Page page(colour);
  page.line(uppercase(name_of(report.verdict)) + "  ", headline(report),
            tones.at(static_cast<size_t>(report.verdict)));
  if (report.culprit) {
    for (const std::string& line : whereabouts(report.culprit->suspect)) page.line("  ", line);
    page.paragraph("  ", summary_of(*report.culprit));
    page.gap();
    page.table(tensor_table(*report.culprit));
  }
  const std::vector<Paragraph> all = paragraphs(report, 3);
  if (!all.empty()) page.gap();
  for (const Paragraph& each : all) page.paragraph(fmt::format("  {:<12}", each.label), each.text);
  page.gap();
  page.paragraph("", coverage(report));
  return page.text();
}

std::string junit_report(const WatchReport& report) {
  std::vector<reports::TestCase> cases{reports::verdict_case(
      report.verdict, report.baseline, headline(report), text_report(report, false))};
  for (const Gap& gap : report.gaps)
    cases.push_back({"not judged: " + reason_of(gap), "skipped", gap.name});
  return reports::junit_suite(report.program + " (watch)", cases);
}

}  // namespace opdiff::watch
