#pragma once

// What every format says of `opdiff fix` and `opdiff reduce`.

#include "reports/sentences/sections.h"

namespace opdiff::reports {

bool is_fixed(const RunReport& result);

// "FIXED"; "WRITTEN" if nothing needed fixing or hardly anything was converted; or the verdict.
std::string verdict_word(const RunReport& result);

// For a result that is fixed.
std::string fix_headline(const RunReport& result);

// With its heading; empty if no op is kept.
std::vector<Page::Row> kept_table(const RunReport& result);

void add_fix_sections(const RunReport& result, const FixReport& fix,
                      std::vector<Section>& sections);
void add_reproducer_sections(const ReproducerReport& reproducer, std::vector<Section>& sections);

// What a reproducer gives away. It holds no text from a user's file.
std::string real_values_sentence(const ReproducerReport& reproducer);

}  // namespace opdiff::reports
