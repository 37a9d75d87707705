#pragma once

// What every format says of `opdiff fix` and `opdiff reduce`.

#include "reports/facts.h"

namespace opdiff::reports {

bool is_fixed(const Result& result);

// "FIXED", or the verdict.
std::string verdict_word(const Result& result);

// For a result that is fixed.
std::string repair_headline(const Result& result);

// With its heading; empty if no op is kept.
std::vector<Page::Row> kept_table(const Result& result);

void add_repair_facts(const Result& result, const Repair& repair, std::vector<Fact>& facts);
void add_reduction_facts(const Reduction& reduction, std::vector<Fact>& facts);

// What a reproducer gives away. It holds no text from a user's file.
std::string real_values_sentence(const Reduction& reduction);

}  // namespace opdiff::reports
