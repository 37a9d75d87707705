#include "reports/text.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"
#include "reports/page.h"
#include "reports/phrases.h"

namespace opdiff::reports {
namespace {

// The JSON has them all.
constexpr size_t most_findings = 6;
constexpr size_t most_outputs = 8;

std::string label(std::string_view word) { return fmt::format("  {:<12}", word); }

Page::Row statistics_row(const std::string& side, const std::optional<Statistics>& x) {
  if (!x) return {side, "not computed"};
  const auto figure = [&](double value) { return x->finite > 0 ? number(value) : "-"; };
  return {side,
          figure(x->min),
          figure(x->max),
          figure(x->mean),
          std::to_string(x->zero),
          std::to_string(x->inf),
          std::to_string(x->nan)};
}

void write_cure(Page& page, const Cure& cure) {
  page.paragraph(label("Cure"), cure.advice);
  if (cure.command.empty()) return;
  std::string command = "opdiff";
  for (const std::string& word : cure.command) command += ' ' + shell_word(word);
  page.line(label("Next"), command);
  page.line(label(""),
            fmt::format("That was tried, and agrees: the drift is {}.", number(cure.drift)));
}

void write_culprit(Page& page, const Result& result, const Culprit& culprit) {
  if (!culprit.op.source.empty()) page.line("  ", origin(culprit.op.source));
  page.paragraph("  ",
                 culprit.signature + (culprit.signature.empty() ? "" : ": ") + culprit.summary);
  if (culprit.tensor) {
    page.gap();
    page.table({{"", "min", "max", "mean", "zero", "inf", "nan"},
                statistics_row("reference", culprit.tensor->reference),
                statistics_row("target", culprit.tensor->target)});
  }
  page.gap();
  page.paragraph(label("It reaches"), consequences(result));
  if (result.loss_scale)
    page.paragraph(label("Loss scale"), loss_scale_sentences(*result.loss_scale));
  if (result.cure) write_cure(page, *result.cure);
}

void write_outputs(Page& page, std::vector<OutputReport> outputs) {
  if (outputs.empty()) return;
  if (outputs.size() > most_outputs) {
    std::ranges::stable_sort(outputs, std::greater(),
                             [](const OutputReport& output) { return output.tensor.drift; });
  }
  std::vector<Page::Row> rows{{"output", "shape", "drift"}};
  for (const OutputReport& output :
       std::span(outputs).first(std::min(outputs.size(), most_outputs))) {
    std::vector<std::string> remarks;
    if (output.stand_in) remarks.emplace_back("as far as the run got");
    if (!output.exemption.empty()) remarks.push_back("not counting " + output.exemption);
    rows.push_back({output.tensor.name, to_string(output.tensor.shape), number(output.tensor.drift),
                    listed(remarks)});
  }
  if (outputs.size() > most_outputs) {
    rows.push_back({fmt::format("and {} more", outputs.size() - most_outputs)});
  }
  page.gap();
  page.table(rows);
}

void write_findings(Page& page, const Result& result) {
  std::vector<Finding> findings = result.findings;
  std::erase_if(findings, [&](const Finding& finding) {
    return result.culprit && finding.op.name == result.culprit->op.name &&
           finding.cause == result.culprit->cause;
  });
  if (findings.empty()) return;
  std::ranges::stable_sort(findings, std::greater(), &Finding::effect);
  page.gap();
  page.line(result.culprit ? "Other findings" : "Findings", "");
  for (const Finding& finding :
       std::span(findings).first(std::min(findings.size(), most_findings))) {
    page.line(label(name_of(finding.effect)), fault(finding.cause, finding.op, finding.iterations),
              finding.effect == Effect::harmful ? Tone::bad : Tone::plain);
    page.paragraph(label(""), finding.summary);
  }
  if (findings.size() > most_findings) {
    page.line("  ",
              fmt::format("and {} more, which --json lists", findings.size() - most_findings));
  }
}

void write_repeats(Page& page, const Result& result) {
  if (result.target.repeats == 1 || result.ops.empty()) return;
  page.gap();
  page.line(fmt::format("Over {} runs of each op", result.target.repeats), "");
  size_t varying = 0;
  for (const OpReport& op : result.ops) {
    if (op.variation.empty() || ++varying > most_findings) continue;
    page.paragraph("  ", fmt::format("{} ({}) varies: {}", op.op.name, op.op.type, op.variation));
  }
  if (varying == 0) page.line("  ", "every result was the same");
  if (varying > most_findings)
    page.line("  ", fmt::format("and {} more, which --json marks", varying - most_findings));
}

void write_coverage(Page& page, const Result& result) {
  if (result.not_judged.empty()) return;
  page.gap();
  page.line("Not judged", "");
  for (const Unsupported& kind : result.unsupported) {
    page.paragraph("  ", fmt::format("{} is unsupported ({}): {}", kind.type,
                                     listed(kind.reasons, 3), listed(kind.ops, 3)));
  }
  for (const NotJudged& group : result.not_judged) {
    if (group.reason == "unsupported") continue;
    page.paragraph("  ", fmt::format("{} ({}): {}", counted(std::ssize(group.ops), "op"),
                                     group.reason, listed(group.ops, 2)));
  }
}

}  // namespace

std::string text_report(const Result& result, bool colour) {
  constexpr std::array tones{Tone::good, Tone::bad, Tone::warning};
  Page page(colour);
  page.line(uppercase(name_of(result.verdict)) + "  ", headline(result),
            tones.at(static_cast<size_t>(result.verdict)));
  if (result.culprit) {
    write_culprit(page, result, *result.culprit);
  } else {
    write_outputs(page, result.outputs);
    if (result.loss_scale) {
      page.gap();
      page.paragraph(label("Loss scale"), loss_scale_sentences(*result.loss_scale));
    }
  }
  write_findings(page, result);
  write_repeats(page, result);
  write_coverage(page, result);
  if (!result.ops.empty() || !result.notes.empty()) page.gap();
  for (const std::string& note : result.notes) page.paragraph("Note: ", note);
  if (!result.ops.empty()) page.paragraph("Target: ", target_sentence(result));
  return page.text();
}

}  // namespace opdiff::reports
