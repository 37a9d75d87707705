#include "reports/checkup_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"
#include "reports/page.h"
#include "reports/phrases.h"

namespace opdiff::reports {
namespace {

void write_headline(Page& page, const Checkup& checkup) {
  const auto count = [&](CheckOutcome outcome) {
    return std::ranges::count(checkup.checks, outcome, &ProductCheck::outcome);
  };
  const std::string where =
      checkup.gpu ? "on the CPU and the GPU" : "on the CPU. No GPU was tested";
  const std::string all = counted(std::ssize(checkup.checks), "check");
  if (checkup.worst() == CheckOutcome::wrong) {
    page.line("WRONG  ",
              fmt::format("{} of {} gave wrong results {}", count(CheckOutcome::wrong), all, where),
              Tone::bad);
  } else if (checkup.worst() == CheckOutcome::failed_to_run) {
    page.line("INCOMPLETE  ",
              checkup.gpu ? "some checks could not run on the GPU"
                          : "no GPU was tested: " + checkup.why_no_gpu,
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
    if (check.detail.empty()) continue;
    page.gap();
    page.paragraph("  ", fmt::format("{} {}, {}: {}.", uppercase(check.device), check.precision,
                                     check.what, check.detail));
  }
}

}  // namespace

std::string text_report(const Checkup& checkup, bool colour) {
  Page page(colour);
  write_headline(page, checkup);
  page.gap();
  const MachineInfo& machine = checkup.machine;
  page.paragraph("  CPU    ",
                 fmt::format("{}, {}, {} of memory", machine.cpu,
                             counted(machine.threads, "thread"), byte_count(machine.memory)));
  page.paragraph("  BLAS   ", machine.blas);
  page.paragraph("  GPU    ",
                 checkup.gpu ? device_sentence(*checkup.gpu) : "not tested: " + checkup.why_no_gpu);
  if (checkup.tf32_unasked && checkup.tf32_when_asked) {
    page.paragraph("  TF32   ", fmt::format("{} when it is asked for, and {} for FP32 products",
                                            *checkup.tf32_when_asked ? "in use" : "NOT in use",
                                            *checkup.tf32_unasked ? "IN USE" : "not in use"));
  }
  page.gap();
  write_checks(page, checkup.checks);
  return page.text();
}

}  // namespace opdiff::reports
