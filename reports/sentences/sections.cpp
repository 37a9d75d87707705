#include "reports/sentences/sections.h"

#include <fmt/format.h>

#include "core/text.h"
#include "reports/sentences/answers/baseline.h"
#include "reports/sentences/answers/outputs.h"
#include "reports/sentences/commands.h"
#include "reports/sentences/facts.h"
#include "reports/sentences/next_step.h"
#include "reports/sentences/quantisation.h"
#include "reports/sentences/tool_sections.h"

namespace opdiff::reports {
namespace {

void add_evidence(const RunReport& result, const Culprit& culprit, std::vector<Section>& sections) {
  if (culprit.input_drift) {
    sections.push_back({"Its inputs", *culprit.input_drift == 0
                                          ? "are sound: they equal the reference's."
                                          : fmt::format("are sound: their drift is {}.",
                                                        number(*culprit.input_drift))});
  }
  if (!culprit.span.empty()) {
    std::vector<std::string> span(culprit.span.rbegin(), culprit.span.rend());
    sections.push_back(
        {"Span", fmt::format("The fault may lie in any of {}, since the {} lacks the tensors "
                             "between them. From the last: {}.",
                             counted(std::ssize(span), "op"),
                             result.target.kind == TargetKind::recorded ? "recording" : "original",
                             listed(span, 5))});
  }
  sections.push_back({"It reaches", consequences(result)});
}

bool is_tried_on_all(const Cure& cure) {
  return sentence(cure.advice) == sentence(fact::Advice(fact::Step::quantise_less));
}

void add_cure(const Cure& cure, bool of_several, std::vector<Section>& sections) {
  sections.push_back({"Cure", sentence(cure.advice)});
  if (!cure.change) return;
  // A model or tensors in memory have no command.
  sections.push_back(cure.command.empty()
                         ? Section{"Next", "Call it again with " + keywords_for(*cure.change)}
                         : Section{"Next", "opdiff " + shell_command(cure.command), true});
  sections.push_back({"",
                      fmt::format("That was tried{}, and agrees: the drift is {}.",
                                  of_several ? " on this sample" : "", number(cure.drift)),
                      false, true});
}

void add_conversion(const RunReport& result, const Conversion& conversion,
                    std::vector<Section>& sections) {
  constexpr size_t most = 5;
  const char* by_name = result.target.is_quantised ? "name or through quantisers" : "name";
  int64_t results = 0;
  for (const OpReport& op : result.ops) results += std::ssize(op.outputs);
  const bool by_value = result.target.narrowest == Format::fp64;
  if (!is_fixed(result)) {
    sections.push_back(
        {"Original",
         fmt::format("{}. {} of {} pair with its own by {}.{}", conversion.original,
                     conversion.paired, counted(results, "result"), by_value ? "value" : by_name,
                     conversion.constants.empty() && !by_value
                         ? " No constant has changed by more than rounding."
                         : "")});
  }
  for (size_t index = 0; index < std::min(conversion.constants.size(), most); ++index)
    sections.push_back({index == 0 ? "Changed" : "", sentence(conversion.constants[index])});
  if (conversion.constants.size() > most)
    sections.push_back(
        {"", fmt::format("and {} more, which --json lists", conversion.constants.size() - most)});
}

}  // namespace

std::string culprit_sentence(const Culprit& culprit) {
  return (culprit.signature ? sentence(*culprit.signature) + ": " : "") +
         sentence(culprit.evidence);
}

std::string target_label(const RunReport& result) {
  return result.target.kind == TargetKind::recorded ? "recorded" : "target";
}

std::vector<Page::Row> culprit_table(const RunReport& result) {
  if (!result.culprit || !result.culprit->tensor) return {};
  const TensorReport& tensor = *result.culprit->tensor;
  return {statistics_heading(), statistics_row("reference", tensor.reference),
          statistics_row(target_label(result), tensor.target)};
}

std::vector<Section> sections_of(const RunReport& result) {
  const bool of_several = result.samples.size() > 1;
  std::vector<Section> sections;
  if (result.baseline) sections = baseline_sections(*result.baseline, 8);
  if (of_several) {
    sections.push_back({result.culprit ? "Sample" : "Samples", samples_sentence(result)});
    if (const std::string spread = spread_sentence(result); !spread.empty())
      sections.push_back({"", spread});
  }
  if (result.culprit) add_evidence(result, *result.culprit, sections);
  add_logits_sections(result, sections);
  add_headroom_section(result, sections);
  if (result.loss_scale)
    sections.push_back({"Loss scale", loss_scale_sentences(*result.loss_scale)});
  if (result.conversion) add_conversion(result, *result.conversion, sections);
  if (result.fix) add_fix_sections(result, *result.fix, sections);
  add_quantisation_sections(result, sections);
  if (result.cure) add_cure(*result.cure, of_several && !is_tried_on_all(*result.cure), sections);
  if (result.reproducer) add_reproducer_sections(*result.reproducer, sections);
  if (result.culprit && !result.reproducer && !(result.cure && result.cure->change))
    add_next_step(result, sections);
  return sections;
}

std::vector<const Finding*> other_findings(const RunReport& result) {
  std::vector<const Finding*> findings;
  for (const Finding& finding : result.findings) {
    const bool is_culprit = result.culprit && finding.op.name == result.culprit->op.name &&
                            finding.cause == result.culprit->cause;
    if (!is_culprit) findings.push_back(&finding);
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::effect);
  return findings;
}

std::string finding_sentence(const RunReport& result, const Finding& finding) {
  if (result.samples.size() < 2) return sentence(finding.evidence);
  return fmt::format("in {}, {}", result.samples.at(finding.sample).name,
                     sentence(finding.evidence));
}

std::vector<std::string> warning_sentences(const RunReport& result, size_t most) {
  std::vector<std::string> lines;
  size_t count = 0;
  for (const OpReport& op : result.ops) {
    if (op.warning && ++count <= most)
      lines.push_back(fmt::format("{}: {}", op_phrase(op.op, {}), sentence(*op.warning)));
  }
  if (count > most)
    lines.push_back(fmt::format("and {} more, which --json and --html mark", count - most));
  return lines;
}

std::vector<std::string> not_judged_sentences(const RunReport& result, size_t most) {
  std::vector<std::string> lines;
  for (const Unsupported& kind : result.unsupported) {
    lines.push_back(fmt::format("{} is unsupported ({}): {}", kind.type, listed(kind.reasons, 3),
                                listed(kind.ops, most + 1)));
  }
  for (const NotJudged& group : result.not_judged) {
    if (group.reason.reason == fact::Omission::Reason::unsupported) continue;
    lines.push_back(fmt::format("{} ({}): {}", counted(std::ssize(group.ops), "op"),
                                sentence(group.reason), listed(group.ops, most)));
  }
  return lines;
}

}  // namespace opdiff::reports
