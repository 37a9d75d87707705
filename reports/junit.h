#pragma once

#include "opdiff/run_report.h"

namespace opdiff::reports {

struct TestCase {
  std::string name;
  std::string outcome;  // the element: "failure", "error", "skipped", or none for a pass
  std::string message;
  std::string details;
};

// With a baseline, it fails only for what is new or worse.
TestCase verdict_case(Verdict verdict, const std::optional<BaselineReport>& baseline,
                      const std::string& headline, const std::string& text);

std::string junit_suite(const std::string& name, const std::vector<TestCase>& cases);

// JUnit XML, with the test cases that docs/guides/ci.md lists.
std::string junit_report(const RunReport& result);

}  // namespace opdiff::reports
