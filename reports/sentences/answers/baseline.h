#pragma once

#include "reports/sentences/sections.h"

namespace opdiff::reports {

// "Nothing is new or worse than in main.json."
std::string baseline_sentence(const BaselineReport& baseline);

// "overflow in gram (MatMul), which was called mul_3"
std::string change_sentence(const BaselineChange& change);

// That sentence, and then up to `most` changes, each under its kind.
std::vector<Section> baseline_sections(const BaselineReport& baseline, size_t most);

}  // namespace opdiff::reports
