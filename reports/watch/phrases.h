#pragma once

// The small pieces of a watched program's report. The results are not yet escaped.

#include <string>

#include "opdiff/watch_report.h"

namespace opdiff::watch {

// "fp16"
std::string_view short_name(DType type);

// "train.py:12"
std::string place_of(const std::optional<Line>& line);

// "mul at train.py:12"
std::string op_at(const Site& site);

// "overflow in mul at train.py:12, step 3, forward"
std::string fault_of(const Suspect& suspect, bool names_the_rank);

// "3 NaN and 1 inf"; empty if there are neither.
std::string non_finite_counts(int64_t nan, int64_t inf);

}  // namespace opdiff::watch
