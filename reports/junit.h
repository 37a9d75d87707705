#pragma once

#include "opdiff/run_report.h"

namespace opdiff::reports {

struct TestCase {
  std::string name;
  std::string outcome;  // the element: "failure", "error", "skipped", or none for a pass
  std::string message;
  std::string details;
};

std::string outcome_of(Verdict verdict);

std::string junit_suite(const std::string& name, const std::vector<TestCase>& cases);

// JUnit XML, with the test cases that docs/guides/ci.md lists.
std::string junit_report(const RunReport& result);

}  // namespace opdiff::reports
