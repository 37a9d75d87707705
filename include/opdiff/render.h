#pragma once

// From facts to what people and other programs read.

#include <optional>
#include <string>
#include <vector>

#include "opdiff/doctor_report.h"
#include "opdiff/facts/advice.h"
#include "opdiff/facts/notes.h"
#include "opdiff/facts/policy.h"
#include "opdiff/facts/warnings.h"
#include "opdiff/graph_difference.h"
#include "opdiff/inspection.h"
#include "opdiff/listener.h"
#include "opdiff/run_report.h"
#include "opdiff/value_difference.h"
#include "opdiff/watch_report.h"

namespace opdiff {

enum class ReportFormat : uint8_t { text, coloured_text, json, html, junit, markdown, sarif };

// Whatever came from the user's files is escaped, as the format needs it.
std::string render(const RunReport& report, ReportFormat format = ReportFormat::text);
// This has no Markdown.
std::string render(const watch::WatchReport& report, ReportFormat format = ReportFormat::text);
// These have only text and JSON.
std::string render(const Inspection& report, ReportFormat format = ReportFormat::text);
std::string render(const GraphDifference& report, ReportFormat format = ReportFormat::text);
std::string render(const ValueDifference& report, ReportFormat format = ReportFormat::text);
std::string render(const DoctorReport& report, ReportFormat format = ReportFormat::text);

// One fact, as the reports word it. Names from the user's files are not yet escaped.
std::string sentence(const fact::Advice& x);
std::string sentence(const fact::BetterCure& x);
std::string sentence(const fact::CheckDetail& x);
std::string sentence(const fact::ConstantChange& x);
std::string sentence(const fact::Evidence& x);
std::string sentence(const fact::Exemption& x);
std::string sentence(const fact::KeepReason& x);
std::string sentence(const fact::Note& x);
std::string sentence(const fact::Obstacle& x);
std::string sentence(const fact::Omission& x);
std::string sentence(const fact::OpChange& x);
std::string sentence(const fact::PrecisionReason& x);
std::string sentence(const fact::QuantisationCause& x);
std::string sentence(const fact::Signature& x);
std::string sentence(const fact::TensorChange& x);
std::string sentence(const fact::Variation& x);
std::string sentence(const fact::Warning& x);
std::string sentence(const fact::WrongElements& x);

// "first pass"
std::string stage_phrase(Stage stage);
// What `-v` prints for it.
std::string stage_line(const StageTime& time);
// "overflow in gram (MatMul)"
std::string snapshot_title(const OpSnapshot& snapshot);
// "module encoder.norm, model.py:12"; empty if unknown.
std::string source_phrase(const Source& source);

}  // namespace opdiff
