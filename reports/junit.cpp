#include "reports/junit.h"

#include <fmt/format.h>

#include <ranges>

#include "core/text.h"
#include "reports/markup.h"
#include "reports/sentences/answers/baseline.h"
#include "reports/sentences/facts.h"
#include "reports/sentences/sections.h"
#include "reports/text/text.h"

namespace opdiff::reports {
namespace {

std::string outcome_of(Verdict verdict) {
  return std::array{"", "failure", "error"}.at(static_cast<size_t>(verdict));
}

// The names stay the same from run to run, so that a CI system can follow each case.
std::vector<TestCase> test_cases(const RunReport& result) {
  std::vector<TestCase> cases{
      verdict_case(result.verdict, result.baseline, headline(result), text_report(result, false))};
  // What the baseline accepts is an expected failure.
  const auto unless_known = [&](const std::string& name, const std::string& outcome) {
    const auto fails = [&](const BaselineChange& x) { return x.fails && x.op.name == name; };
    const bool is_known = result.baseline && std::ranges::none_of(result.baseline->changes, fails);
    return is_known && !outcome.empty() ? "skipped" : outcome;
  };
  for (const OutputReport& output : result.outputs) {
    cases.push_back({"output " + output.tensor.name});
    if (output.is_sound()) continue;
    cases.back().outcome = unless_known(output.tensor.name, "failure");
    cases.back().message = "The fault reaches " + failure_of(output);
  }
  for (const SampleReport& sample : result.samples) {
    if (result.samples.size() == 1) break;
    cases.push_back({"sample " + sample.name,
                     unless_known("sample " + sample.name, outcome_of(sample.verdict)),
                     sample.culprit ? "The culprit is " + op_phrase(*sample.culprit, {})
                                    : "It could not run to the end"});
  }
  for (const NotJudged& group : result.not_judged)
    cases.push_back({"not judged: " + sentence(group.reason), "skipped", listed(group.ops)});
  return cases;
}

std::string escaped_lines(const std::string& text) {
  std::vector<std::string> lines;
  for (const auto line : std::views::split(text, '\n'))
    lines.push_back(escaped({line.begin(), line.end()}));
  return fmt::format("{}", fmt::join(lines, "\n"));
}

std::string element_of(const TestCase& test, const std::string& suite) {
  std::string inside;
  if (!test.outcome.empty()) {
    inside = fmt::format(R"(<{0} message="{1}">{2}</{0}>)", test.outcome, escaped(test.message),
                         escaped_lines(test.details));
  } else if (!test.details.empty()) {
    inside = fmt::format("<system-out>{}</system-out>", escaped_lines(test.details));
  }
  return fmt::format("    <testcase classname=\"{}\" name=\"{}\">{}</testcase>\n", suite,
                     escaped(test.name), inside);
}

}  // namespace

TestCase verdict_case(Verdict verdict, const std::optional<BaselineReport>& baseline,
                      const std::string& headline, const std::string& text) {
  if (!baseline) return {"verdict", outcome_of(verdict), headline, text};
  std::string message = baseline_sentence(*baseline);
  if (!baseline->changes.empty() && baseline->changes[0].fails)
    message += fmt::format(" {}: {}.", name_of(baseline->changes[0].kind),
                           change_sentence(baseline->changes[0]));
  return {"verdict", outcome_of(baseline->outcome), message, text};
}

std::string junit_report(const RunReport& result) {
  return junit_suite(lasting_name(result), test_cases(result));
}

std::string junit_suite(const std::string& name, const std::vector<TestCase>& cases) {
  const auto count = [&](std::string_view outcome) {
    return std::ranges::count(cases, outcome, &TestCase::outcome);
  };
  const std::string totals = fmt::format(R"(tests="{}" failures="{}" errors="{}")", cases.size(),
                                         count("failure"), count("error"));
  const std::string suite = escaped(name);
  std::string xml = fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="opdiff" {0}>
  <testsuite name="{1}" {0} skipped="{2}">
)",
                                totals, suite, count("skipped"));
  for (const TestCase& test : cases) xml += element_of(test, suite);
  return xml + "  </testsuite>\n</testsuites>\n";
}

}  // namespace opdiff::reports
