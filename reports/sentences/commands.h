#pragma once

// What a reader can type to try a cure.

#include <string>
#include <vector>

#include "opdiff/run_report.h"

namespace opdiff::reports {

// Flags and their values, in turns.
std::vector<std::string> flags_for(const OptionChange& change);
// Undoes that.
OptionChange change_in(const std::vector<std::string>& flags);

// As keyword arguments: `keep_fp32=["norm"]`.
std::string keywords_for(const OptionChange& change);

// A literal that is safe to print.
std::string python_string(const std::string& name);
std::string with_backslashes(std::string_view text, std::string_view specials);

}  // namespace opdiff::reports
