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

void write_cure(Page& page, const Cure& cure, bool of_several) {
  page.paragraph(label("Cure"), cure.advice);
  if (cure.command.empty()) return;
  std::string command = "opdiff";
  for (const std::string& word : cure.command) command += ' ' + shell_word(word);
  page.line(label("Next"), command);
  page.line(label(""), fmt::format("That was tried{}, and agrees: the drift is {}.",
                                   of_several ? " on this sample" : "", number(cure.drift)));
}

void write_culprit(Page& page, const Result& result, const Culprit& culprit) {
  if (!culprit.op.source.empty()) page.line("  ", origin(culprit.op.source));
  page.paragraph("  ",
                 culprit.signature + (culprit.signature.empty() ? "" : ": ") + culprit.summary);
  if (culprit.tensor) {
    page.gap();
    page.table({statistics_heading(), statistics_row("reference", culprit.tensor->reference),
                statistics_row(result.target.kind == "recorded" ? "recorded" : "target",
                               culprit.tensor->target)});
  }
  page.gap();
  if (result.samples.size() > 1) page.paragraph(label("Sample"), samples_sentence(result));
  if (culprit.input_drift) {
    page.paragraph(label("Its inputs"), *culprit.input_drift == 0
                                            ? "are sound: they equal the reference's."
                                            : fmt::format("are sound: their drift is {}.",
                                                          number(*culprit.input_drift)));
  }
  if (!culprit.span.empty()) {
    std::vector<std::string> span(culprit.span.rbegin(), culprit.span.rend());
    page.paragraph(label("Span"), fmt::format("The fault may lie in any of {}, since the recording "
                                              "lacks the tensors between them. From the last: {}.",
                                              counted(std::ssize(span), "op"), listed(span, 5)));
  }
  page.paragraph(label("It reaches"), consequences(result));
  if (result.loss_scale)
    page.paragraph(label("Loss scale"), loss_scale_sentences(*result.loss_scale));
  if (result.cure) write_cure(page, *result.cure, result.samples.size() > 1);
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
    if (output.tensor.is_hole) remarks.emplace_back("computed from the last recorded tensors");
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
    page.paragraph(label(""), result.samples.size() > 1
                                  ? fmt::format("in {}, {}", result.samples[finding.sample].name,
                                                finding.summary)
                                  : finding.summary);
  }
  if (findings.size() > most_findings) {
    page.line("  ",
              fmt::format("and {} more, which --json lists", findings.size() - most_findings));
  }
}

void write_warnings(Page& page, const Result& result) {
  constexpr size_t most = 3;
  size_t count = 0;
  for (const OpReport& op : result.ops) {
    if (op.warning.empty() || ++count > most) continue;
    if (count == 1) page.gap();
    if (count == 1) page.line("Warnings", "", Tone::warning);
    page.paragraph("  ", fmt::format("{} ({}): {}", op.op.name, op.op.type, op.warning));
  }
  if (count > most) page.line("  ", fmt::format("and {} more, which --json marks", count - most));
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
    if (result.samples.size() > 1) {
      page.gap();
      page.paragraph(label("Samples"), samples_sentence(result));
    }
    if (result.loss_scale) {
      page.gap();
      page.paragraph(label("Loss scale"), loss_scale_sentences(*result.loss_scale));
    }
  }
  write_findings(page, result);
  write_warnings(page, result);
  write_repeats(page, result);
  write_coverage(page, result);
  if (!result.ops.empty() || !result.notes.empty()) page.gap();
  for (const std::string& note : result.notes) page.paragraph("Note: ", note);
  if (!result.ops.empty()) page.paragraph("Target: ", target_sentence(result));
  return page.text();
}

}  // namespace opdiff::reports
