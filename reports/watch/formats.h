#pragma once

// A watched program's report in each format.

#include <string>

#include "opdiff/watch_report.h"

namespace opdiff::watch {

std::string text_report(const WatchReport& report, bool colour);
std::string junit_report(const WatchReport& report);
std::string html_report(const WatchReport& report);

// Strict JSON, by docs/report.schema.json.
std::string json_report(const WatchReport& report);

// Whether this is the JSON of a watched program, and not of another command.
bool is_json_report(std::string_view text);

// Throws InputError, in which `label` stands for the text.
WatchReport read_json_report(std::string_view text, const std::string& label);

}  // namespace opdiff::watch
