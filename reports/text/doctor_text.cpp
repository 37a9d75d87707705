#include "reports/text/doctor_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"
#include "reports/sentences/facts.h"
#include "reports/sentences/phrases.h"
#include "reports/text/page.h"

namespace opdiff::reports {
namespace {

void write_headline(Page& page, const DoctorReport& report) {
  const auto count = [&](CheckOutcome outcome) {
    return std::ranges::count(report.checks, outcome, &ProductCheck::outcome);
  };
  const std::string where = report.gpu ? "on the CPU and the GPU" : "on the CPU. No GPU was tested";
  const std::string all = counted(std::ssize(report.checks), "check");
  if (report.worst() == CheckOutcome::wrong) {
    page.line("WRONG  ",
              fmt::format("{} of {} gave wrong results {}", count(CheckOutcome::wrong), all, where),
              Tone::bad);
  } else if (report.worst() == CheckOutcome::failed_to_run) {
    page.line("INCOMPLETE  ",
              report.gpu ? "some checks could not run on the GPU"
                         : "no GPU was tested: " + report.why_no_gpu,
              Tone::warning);
  } else {
    page.line("SOUND  ", fmt::format("{} of {} passed {}", count(CheckOutcome::passed), all, where),
              Tone::good);
  }
}

// One row for each shape, unless its precisions fared differently.
void write_checks(Page& page, const std::vector<ProductCheck>& checks) {
  std::vector<Page::Row> rows;
  const ProductCheck* previous = nullptr;
  for (const ProductCheck& check : checks) {
    if (previous != nullptr && previous->what == check.what && previous->device == check.device &&
        previous->outcome == check.outcome) {
      rows.back().back() += ", " + check.precision;
    } else {
      rows.push_back({std::string(name_of(check.outcome)), uppercase(check.device), check.what,
                      check.precision});
    }
    previous = &check;
  }
  page.table(rows);
  for (const ProductCheck& check : checks) {
    if (!check.detail) continue;
    page.gap();
    page.paragraph("  ", fmt::format("{} {}, {}: {}.", uppercase(check.device), check.precision,
                                     check.what, sentence(*check.detail)));
  }
}

}  // namespace

std::string text_report(const DoctorReport& report, bool colour) {
  Page page(colour);
  write_headline(page, report);
  page.gap();
  const MachineInfo& machine = report.machine;
  page.paragraph("  CPU    ",
                 fmt::format("{}, {}, {} of memory", machine.cpu,
                             counted(machine.threads, "thread"), byte_count(machine.memory)));
  page.paragraph("  BLAS   ", machine.blas);
  page.paragraph("  GPU    ",
                 report.gpu ? device_sentence(*report.gpu) : "not tested: " + report.why_no_gpu);
  if (report.tf32_unasked && report.tf32_when_asked) {
    page.paragraph("  TF32   ", fmt::format("{} when it is asked for, and {} for FP32 products",
                                            *report.tf32_when_asked ? "in use" : "NOT in use",
                                            *report.tf32_unasked ? "IN USE" : "not in use"));
  }
  page.gap();
  write_checks(page, report.checks);
  return page.text();
}

}  // namespace opdiff::reports
