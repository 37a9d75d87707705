// Whatever may hold text from a user's file is set as code. Escaping would not do: a forge turns
// @name, #12 and addresses into links after it has undone the escapes.

#include "reports/markdown.h"

#include <fmt/format.h>

#include "core/text.h"
#include "reports/sentences/answers/outputs.h"
#include "reports/sentences/facts.h"
#include "reports/sentences/quantisation.h"
#include "reports/sentences/sections.h"
#include "reports/sentences/tool_sections.h"
#include "reports/text/text.h"

namespace opdiff::reports {
namespace {

constexpr size_t most_summary_rows = 5;

// More backticks than any run of them in the text.
std::string fence_for(std::string_view text, size_t least) {
  std::string fence(least, '`');
  while (text.find(fence) != std::string_view::npos) fence += '`';
  return fence;
}

std::string code_span(std::string_view text) {
  const std::string safe = printable(text);
  const bool padded = safe.empty() || safe.find('`') != std::string::npos;
  return fmt::format("{0}{1}{2}{1}{0}", fence_for(safe, 1), padded ? " " : "", safe);
}

// `lines` are printable already.
std::string code_block(std::string_view language, const std::string& lines) {
  if (lines.empty()) return {};
  return fmt::format("\n{0}{1}\n{2}{0}\n", fence_for(lines, 3), language, lines);
}

std::string opening(const RunReport& result) {
  constexpr std::array titles{"✅ opdiff: agrees", "❌ opdiff: diverged", "⚠️ opdiff: incomplete"};
  constexpr std::array against_baseline{"✅ opdiff: nothing is new or worse",
                                        "❌ opdiff: new or worse than the baseline",
                                        "⚠️ opdiff: less was judged than in the baseline"};
  const bool is_plain = !result.baseline || result.verdict == Verdict::agree;
  const std::string start =
      fmt::format("### {}\n\nIn {} on {}",
                  (is_plain ? titles : against_baseline).at(static_cast<size_t>(result.outcome())),
                  code_span(result.model), code_span(what_was_tested(result)));
  if (!result.culprit) {
    const bool agrees = result.verdict == Verdict::agree;
    return fmt::format("{}, {}.\n", start,
                       agrees ? agreement(result) : code_span(sentence_or_empty(result.obstacle)));
  }
  const Culprit& culprit = *result.culprit;
  return fmt::format("{}: **{}** in {}{}.\n", start, name_of(culprit.cause),
                     code_span(op_phrase(culprit.op, culprit.iterations)),
                     culprit.op.source.empty() ? "" : ", " + code_span(origin(culprit.op.source)));
}

// Its cells are opdiff's own words and figures.
std::string figures_table(const std::vector<Page::Row>& rows) {
  std::string text;
  for (const Page::Row& row : rows) {
    const bool is_heading = text.empty();
    text += fmt::format("{}| {} |\n", is_heading ? "\n" : "", fmt::join(row, " | "));
    if (is_heading)
      text += fmt::format("|:--|{}|\n", fmt::join(Page::Row(row.size() - 1, "--:"), "|"));
  }
  return text;
}

std::string details_title(const RunReport& result) {
  int64_t left_out = 0;
  for (const NotJudged& group : result.not_judged) left_out += std::ssize(group.ops);
  std::vector<std::string> parts{
      counted(std::ssize(other_findings(result)), result.culprit ? "other finding" : "finding"),
      counted(std::ssize(warning_sentences(result, SIZE_MAX)), "warning"),
      counted(left_out, "op") + " not judged"};
  std::erase_if(parts, [](const std::string& part) { return part.starts_with('0'); });
  return parts.empty() ? "Details" : "Details: " + listed(parts);
}

std::string folded_details(const RunReport& result) {
  Page page(false);
  const std::vector<const Finding*> findings = other_findings(result);
  for (const Finding* finding :
       std::span(findings).first(std::min(findings.size(), most_summary_rows))) {
    page.line(
        fmt::format("{:<12}", name_of(finding->effect)),
        fault(finding->cause, finding->op, finding->iterations) +
            (finding->op.source.module.empty() ? "" : ", module " + finding->op.source.module));
  }
  for (const std::string& sentence : warning_sentences(result, 3))
    page.paragraph("Warning     ", sentence);
  for (const std::string& sentence : not_judged_sentences(result, 2))
    page.paragraph("Not judged  ", sentence);
  for (const std::string& note : sentences(result.notes)) page.paragraph("Note        ", note);
  if (!result.ops.empty()) page.paragraph("Target      ", target_sentence(result));
  if (page.text().empty()) return {};
  return fmt::format("\n<details><summary>{}</summary>\n{}\n</details>\n", details_title(result),
                     code_block("text", page.text()));
}

}  // namespace

std::string markdown_report(const RunReport& result) {
  Page page(false);
  if (result.culprit) page.paragraph("", culprit_sentence(*result.culprit));
  if (!result.culprit) page.table(outputs_table(result.outputs, most_summary_rows));
  std::string next;
  for (const Section& section : sections_of(result)) {
    if (section.is_command && section.label == "Next") {
      next += code_block("sh", printable(section.text) + '\n');
    } else if (section.is_command) {
      page.line(fmt::format("{:<12}", section.label), section.text);
    } else if (section.is_ours) {
      next += fmt::format("\n{}\n", section.text);
    } else {
      page.paragraph(fmt::format("{:<12}", section.label), section.text);
    }
  }
  if (result.quantisation) page.gap();
  page.table(ranking_table(result, most_summary_rows));
  return opening(result) + figures_table(culprit_table(result)) + code_block("text", page.text()) +
         next + folded_details(result);
}

std::string reproducer_readme(const RunReport& result, const ReproducerReport& reproducer) {
  return fmt::format(
      "# A reproducer of {}\n\nIn this folder:\n{}{}\n{}\n", counted(reproducer.ops, "op"),
      code_block("sh", "opdiff " + shell_command(reproducer.command) + '\n'),
      code_block("text", text_report(result, false)), real_values_sentence(reproducer));
}

}  // namespace opdiff::reports
