#pragma once

// What reports say of a quantised model. None of it is escaped yet.

#include "reports/sentences/sections.h"

namespace opdiff::reports {

// "int8", "fp8 (element=e5m2)"; empty without a recipe.
std::string recipe_phrase(const TargetReport& target);
// Which products the recipe quantises, and where their scales come from.
std::string recipe_sentence(const RunReport& result);

// With its heading. Empty if nothing is ranked.
std::vector<Page::Row> ranking_table(const RunReport& result, size_t most);
std::string ranking_caption(const QuantisationReport& found);
// Why the first few lose what they do, where that is more than rounding and has not been said.
std::vector<std::string> ranking_remarks(const RunReport& result);
// With `bars`, each drift is drawn too.
std::vector<Page::Row> trade_table(const RunReport& result, bool bars);

// The cures that were tried.
void add_quantisation_sections(const RunReport& result, std::vector<Section>& sections);

std::string percent(double share);

}  // namespace opdiff::reports
