#include "reports/text/text.h"

#include <fmt/format.h>

#include <algorithm>

#include "reports/sentences/answers/outputs.h"
#include "reports/sentences/facts.h"
#include "reports/sentences/quantisation.h"
#include "reports/sentences/sections.h"
#include "reports/sentences/tool_sections.h"

namespace opdiff::reports {
namespace {

// The JSON has them all.
constexpr size_t most_findings = 6;
constexpr size_t most_outputs = 8;

std::string label(std::string_view word) { return fmt::format("  {:<12}", word); }

void write_sections(Page& page, const std::vector<Section>& sections) {
  if (!sections.empty()) page.gap();
  for (const Section& section : sections) {
    section.is_command ? page.line(label(section.label), section.text)
                       : page.paragraph(label(section.label), section.text);
  }
}

void write_ranking(Page& page, const RunReport& result) {
  const std::vector<Page::Row> ranking = ranking_table(result, most_outputs);
  if (!result.quantisation || ranking.empty()) return;
  if (!result.fix) {
    page.gap();
    page.paragraph("Ranking: ", ranking_caption(*result.quantisation) + '.');
    page.table(ranking);
    for (const std::string& remark : ranking_remarks(result)) page.paragraph("  ", remark);
  }
  const std::vector<Page::Row> trade = trade_table(result, true);
  if (trade.empty()) return;
  page.gap();
  page.paragraph("Trade: ", "The drift as the costliest ops are left unquantised.");
  page.table(trade);
}

void write_findings(Page& page, const RunReport& result) {
  const std::vector<const Finding*> findings = other_findings(result);
  if (findings.empty()) return;
  page.gap();
  page.line(result.culprit ? "Other findings" : "Findings", "");
  for (const Finding* finding :
       std::span(findings).first(std::min(findings.size(), most_findings))) {
    page.line(label(name_of(finding->effect)),
              fault(finding->cause, finding->op, finding->iterations),
              finding->effect == Effect::harmful ? Tone::bad : Tone::plain);
    if (!finding->op.source.empty()) page.line(label(""), origin(finding->op.source));
    page.paragraph(label(""), finding_sentence(result, *finding));
  }
  if (findings.size() > most_findings) {
    page.line("  ",
              fmt::format("and {} more, which --json lists", findings.size() - most_findings));
  }
}

void write_warnings(Page& page, const RunReport& result) {
  const std::vector<std::string> sentences = warning_sentences(result, 3);
  if (sentences.empty()) return;
  page.gap();
  page.line("Warnings", "", Tone::warning);
  for (const std::string& sentence : sentences) page.paragraph("  ", sentence);
}

void write_repeats(Page& page, const RunReport& result) {
  if (result.target.repeats == 1 || result.ops.empty()) return;
  page.gap();
  page.line(fmt::format("Over {} runs of each op", result.target.repeats), "");
  size_t varying = 0;
  for (const OpReport& op : result.ops) {
    if (!op.variation || ++varying > most_findings) continue;
    page.paragraph(
        "  ", fmt::format("{} ({}) varies: {}", op.op.name, op.op.type, sentence(*op.variation)));
  }
  if (varying == 0) page.line("  ", "every result was the same");
  if (varying > most_findings)
    page.line("  ", fmt::format("and {} more, which --json marks", varying - most_findings));
}

void write_coverage(Page& page, const RunReport& result) {
  if (result.not_judged.empty()) return;
  page.gap();
  page.line("Not judged", "");
  for (const std::string& sentence : not_judged_sentences(result, 2))
    page.paragraph("  ", sentence);
}

}  // namespace

std::string text_report(const RunReport& result, bool colour) {
  constexpr std::array tones{Tone::good, Tone::bad, Tone::warning};
  Page page(colour);
  const bool fixed = is_fixed(result);
  page.line(verdict_word(result) + "  ", fixed ? fix_headline(result) : headline(result),
            tones.at(static_cast<size_t>(result.verdict)));
  if (result.culprit) {
    if (!result.culprit->op.source.empty()) page.line("  ", origin(result.culprit->op.source));
    page.paragraph("  ", culprit_sentence(*result.culprit));
  }
  std::vector<Page::Row> table =
      result.culprit ? culprit_table(result) : outputs_table(result.outputs, most_outputs);
  if (fixed) table = kept_table(result);
  // What was written must not scroll away behind a long list of ops.
  const bool sections_first = fixed && table.size() > most_outputs;
  if (sections_first) write_sections(page, sections_of(result));
  if (!table.empty()) page.gap();
  page.table(table);
  if (!sections_first) write_sections(page, sections_of(result));
  write_ranking(page, result);
  write_findings(page, result);
  write_warnings(page, result);
  write_repeats(page, result);
  if (!fixed) write_coverage(page, result);
  if (!result.ops.empty() || !result.notes.empty()) page.gap();
  for (const std::string& note : sentences(result.notes)) page.paragraph("Note: ", note);
  if (!result.ops.empty()) page.paragraph("Target: ", target_sentence(result));
  return page.text();
}

}  // namespace opdiff::reports
