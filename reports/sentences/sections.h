#pragma once

// What every format says of a run, beyond its first line. None of it is escaped yet.

#include "reports/sentences/phrases.h"

namespace opdiff::reports {

struct Section {
  std::string label;  // empty if it goes on from the one before
  std::string text;
  bool is_command = false;
  bool is_ours = false;  // it holds no text from a user's file
};

// "[8,16] -> [8,8]: 3 of 64 results become infinite ..."
std::string culprit_sentence(const Culprit& culprit);

// With its heading. Empty if the culprit has no result.
std::vector<Page::Row> culprit_table(const RunReport& result);

// What the fault reaches, and what to do about it.
std::vector<Section> sections_of(const RunReport& result);

// But for the culprit's, the most telling first.
std::vector<const Finding*> other_findings(const RunReport& result);
std::string finding_sentence(const RunReport& result, const Finding& finding);

// One for each op that is inside its bound, but unlike a sound kernel.
std::vector<std::string> warning_sentences(const RunReport& result, size_t most);

// Each names up to `most` ops.
std::vector<std::string> not_judged_sentences(const RunReport& result, size_t most);

// "recorded" or "target"
std::string target_label(const RunReport& result);

}  // namespace opdiff::reports
