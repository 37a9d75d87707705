#pragma once

#include "opdiff/run_report.h"

namespace opdiff::reports {

// Reads the JSON report of a run, from this release or an earlier one. Throws InputError, in which
// `label` names the file.
RunReport read_json_report(std::string_view text, const std::string& label);

}  // namespace opdiff::reports
