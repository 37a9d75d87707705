#include "reports/facts.h"

#include <fmt/format.h>

#include "core/text.h"
#include "reports/cure_facts.h"

namespace opdiff::reports {
namespace {

void add_evidence(const Result& result, const Culprit& culprit, std::vector<Fact>& facts) {
  if (culprit.input_drift) {
    facts.push_back({"Its inputs", *culprit.input_drift == 0
                                       ? "are sound: they equal the reference's."
                                       : fmt::format("are sound: their drift is {}.",
                                                     number(*culprit.input_drift))});
  }
  if (!culprit.span.empty()) {
    std::vector<std::string> span(culprit.span.rbegin(), culprit.span.rend());
    facts.push_back(
        {"Span", fmt::format("The fault may lie in any of {}, since the {} lacks the tensors "
                             "between them. From the last: {}.",
                             counted(std::ssize(span), "op"),
                             result.target.kind == "recorded" ? "recording" : "original",
                             listed(span, 5))});
  }
  facts.push_back({"It reaches", consequences(result)});
}

void add_cure(const Cure& cure, bool of_several, std::vector<Fact>& facts) {
  facts.push_back({"Cure", cure.advice});
  if (cure.command.empty()) return;
  facts.push_back({"Next", "opdiff " + shell_command(cure.command), true});
  facts.push_back({"",
                   fmt::format("That was tried{}, and agrees: the drift is {}.",
                               of_several ? " on this sample" : "", number(cure.drift)),
                   false, true});
}

void add_conversion(const Result& result, const Conversion& conversion, std::vector<Fact>& facts) {
  constexpr size_t most = 5;
  int64_t results = 0;
  for (const OpReport& op : result.ops) results += std::ssize(op.outputs);
  if (!is_fixed(result)) {
    facts.push_back(
        {"Original", fmt::format("{}. {} of {} pair with its own by name.{}", conversion.original,
                                 conversion.paired, counted(results, "result"),
                                 conversion.constants.empty()
                                     ? " No constant has changed by more than rounding."
                                     : "")});
  }
  for (size_t index = 0; index < std::min(conversion.constants.size(), most); ++index)
    facts.push_back({index == 0 ? "Changed" : "", conversion.constants[index]});
  if (conversion.constants.size() > most)
    facts.push_back(
        {"", fmt::format("and {} more, which --json lists", conversion.constants.size() - most)});
}

}  // namespace

std::string culprit_sentence(const Culprit& culprit) {
  return culprit.signature + (culprit.signature.empty() ? "" : ": ") + culprit.summary;
}

std::string target_label(const Result& result) {
  return result.target.kind == "recorded" ? "recorded" : "target";
}

std::vector<Page::Row> culprit_table(const Result& result) {
  if (!result.culprit || !result.culprit->tensor) return {};
  const TensorReport& tensor = *result.culprit->tensor;
  return {statistics_heading(), statistics_row("reference", tensor.reference),
          statistics_row(target_label(result), tensor.target)};
}

std::vector<Page::Row> outputs_table(std::vector<OutputReport> outputs, size_t most) {
  if (outputs.empty()) return {};
  if (outputs.size() > most) {
    std::ranges::stable_sort(outputs, std::greater(),
                             [](const OutputReport& output) { return output.tensor.drift; });
  }
  std::vector<Page::Row> rows{{"output", "shape", "drift"}};
  for (const OutputReport& output : std::span(outputs).first(std::min(outputs.size(), most))) {
    std::vector<std::string> remarks;
    if (output.stand_in) remarks.emplace_back("as far as the run got");
    if (output.tensor.is_hole) remarks.emplace_back("computed from the last recorded tensors");
    if (!output.exemption.empty()) remarks.push_back("not counting " + output.exemption);
    rows.push_back({output.tensor.name, to_string(output.tensor.shape), number(output.tensor.drift),
                    listed(remarks)});
  }
  if (outputs.size() > most) rows.push_back({fmt::format("and {} more", outputs.size() - most)});
  return rows;
}

std::vector<Fact> facts_of(const Result& result) {
  const bool of_several = result.samples.size() > 1;
  std::vector<Fact> facts;
  if (of_several)
    facts.push_back({result.culprit ? "Sample" : "Samples", samples_sentence(result)});
  if (result.culprit) add_evidence(result, *result.culprit, facts);
  if (result.loss_scale) facts.push_back({"Loss scale", loss_scale_sentences(*result.loss_scale)});
  if (result.conversion) add_conversion(result, *result.conversion, facts);
  if (result.repair) add_repair_facts(result, *result.repair, facts);
  if (result.cure) add_cure(*result.cure, of_several, facts);
  if (result.reduction) add_reduction_facts(*result.reduction, facts);
  return facts;
}

std::vector<Fact> facts_with_a_command(const Result& result) {
  std::vector<Fact> facts = facts_of(result);
  if (!result.culprit || result.arguments.empty() || std::ranges::any_of(facts, &Fact::is_command))
    return facts;
  std::vector<std::string> words = result.arguments;
  words.insert(std::ranges::find(words, "--"), "--break");
  facts.push_back({"Next", "gdb -ex run --args opdiff " + shell_command(words), true});
  facts.push_back(
      {"", "That stops at the culprit, with its inputs and both results at hand.", false, true});
  return facts;
}

std::vector<const Finding*> other_findings(const Result& result) {
  std::vector<const Finding*> findings;
  for (const Finding& finding : result.findings) {
    const bool is_culprit = result.culprit && finding.op.name == result.culprit->op.name &&
                            finding.cause == result.culprit->cause;
    if (!is_culprit) findings.push_back(&finding);
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::effect);
  return findings;
}

std::string finding_sentence(const Result& result, const Finding& finding) {
  if (result.samples.size() < 2) return finding.summary;
  return fmt::format("in {}, {}", result.samples.at(finding.sample).name, finding.summary);
}

std::vector<std::string> warning_sentences(const Result& result, size_t most) {
  std::vector<std::string> sentences;
  size_t count = 0;
  for (const OpReport& op : result.ops) {
    if (!op.warning.empty() && ++count <= most)
      sentences.push_back(fmt::format("{}: {}", op_phrase(op.op, {}), op.warning));
  }
  if (count > most)
    sentences.push_back(fmt::format("and {} more, which --json and --html mark", count - most));
  return sentences;
}

std::vector<std::string> not_judged_sentences(const Result& result, size_t most) {
  std::vector<std::string> sentences;
  for (const Unsupported& kind : result.unsupported) {
    sentences.push_back(fmt::format("{} is unsupported ({}): {}", kind.type,
                                    listed(kind.reasons, 3), listed(kind.ops, most + 1)));
  }
  for (const NotJudged& group : result.not_judged) {
    if (group.reason == "unsupported") continue;
    sentences.push_back(fmt::format("{} ({}): {}", counted(std::ssize(group.ops), "op"),
                                    group.reason, listed(group.ops, most)));
  }
  return sentences;
}

}  // namespace opdiff::reports
