#include "opdiff/render.h"

#include "core/error.h"
#include "reports/html/html.h"
#include "reports/json/json.h"
#include "reports/junit.h"
#include "reports/markdown.h"
#include "reports/sarif.h"
#include "reports/sentences/phrases.h"
#include "reports/text/difference_text.h"
#include "reports/text/doctor_text.h"
#include "reports/text/inspection_text.h"
#include "reports/text/text.h"
#include "reports/text/value_difference_text.h"
#include "reports/watch/formats.h"

namespace opdiff {
namespace {

template <class Report>
std::string as_text_or_json(const Report& report, ReportFormat format) {
  if (format == ReportFormat::json) return reports::json_report(report);
  if (format > ReportFormat::json)
    throw InputError("only the report of a run has a form besides text and JSON");
  return reports::text_report(report, format == ReportFormat::coloured_text);
}

}  // namespace

std::string render(const RunReport& report, ReportFormat format) {
  if (format == ReportFormat::html) return reports::html_report(report);
  if (format == ReportFormat::junit) return reports::junit_report(report);
  if (format == ReportFormat::markdown) return reports::markdown_report(report);
  if (format == ReportFormat::sarif) return reports::sarif_report(report);
  return as_text_or_json(report, format);
}

std::string render(const watch::WatchReport& report, ReportFormat format) {
  if (format == ReportFormat::markdown) throw InputError("the report of a watch has no Markdown");
  if (format == ReportFormat::html) return watch::html_report(report);
  if (format == ReportFormat::junit) return watch::junit_report(report);
  if (format == ReportFormat::sarif) return reports::sarif_report(report);
  if (format == ReportFormat::json) return watch::json_report(report);
  return watch::text_report(report, format == ReportFormat::coloured_text);
}

std::string render(const Inspection& report, ReportFormat format) {
  return as_text_or_json(report, format);
}

std::string render(const GraphDifference& report, ReportFormat format) {
  return as_text_or_json(report, format);
}

std::string render(const ValueDifference& report, ReportFormat format) {
  return as_text_or_json(report, format);
}

std::string render(const DoctorReport& report, ReportFormat format) {
  return as_text_or_json(report, format);
}

std::string snapshot_title(const OpSnapshot& snapshot) {
  return snapshot.cause ? reports::fault(*snapshot.cause, snapshot.op, snapshot.iterations)
                        : reports::op_phrase(snapshot.op, snapshot.iterations);
}

std::string source_phrase(const Source& source) { return reports::origin(source); }

}  // namespace opdiff
