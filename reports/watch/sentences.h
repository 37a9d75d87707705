#pragma once

// What every format of a watched program's report says. The results are not yet escaped.

#include <string>

#include "opdiff/watch_report.h"
#include "reports/text/page.h"

namespace opdiff::watch {

struct Paragraph {
  std::string label;  // empty if it continues the one before
  std::string text;
};

// All of the first line but the verdict.
std::string headline(const WatchReport& report);

// Where the culprit stands: its source text, module and caller.
std::vector<std::string> whereabouts(const Suspect& suspect);

// What the op did.
std::string summary_of(const Culprit& culprit);
std::string summary_of(const Finding& finding);
std::string reason_of(const Gap& gap);

// Its operands and its result.
std::vector<reports::Page::Row> tensor_table(const Culprit& culprit);

// All that follows the culprit's table.
std::vector<Paragraph> paragraphs(const WatchReport& report, size_t most_findings);

// What was watched.
std::string coverage(const WatchReport& report);

// The FP16 modules that have come within a factor of 4 of overflow, the nearest first.
std::vector<const ModuleRange*> near_the_limit(const WatchReport& report);
double peak_of(const ModuleRange& range);

}  // namespace opdiff::watch
