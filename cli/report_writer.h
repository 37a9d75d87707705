#pragma once

#include <functional>
#include <map>
#include <string>

#include "cli/console.h"
#include "opdiff/render.h"

namespace opdiff::cli {

using ReportPaths = std::map<ReportFormat, std::string>;

// Throws InputError if two would go to standard output.
void check_report_paths(const ReportPaths& paths);

// Writes the text, and each report that was asked for. Throws InputError if one cannot be written,
// once all the others are.
void write_reports(const Console& console, const ReportPaths& paths,
                   const std::function<std::string(ReportFormat)>& rendered);

}  // namespace opdiff::cli
