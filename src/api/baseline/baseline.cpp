#include "api/baseline/baseline.h"

#include "core/error.h"
#include "opdiff/session.h"

namespace opdiff {

BaselineReport api::concluded(BaselineReport baseline) {
  std::ranges::stable_sort(baseline.changes, {},
                           [](const BaselineChange& x) { return std::pair(!x.fails, x.kind); });
  for (const BaselineChange& change : baseline.changes) {
    if (change.fails && baseline.outcome != Verdict::diverged) {
      const bool is_gap = change.subject == BaselineChange::Subject::gap;
      baseline.outcome = is_gap ? Verdict::incomplete : Verdict::diverged;
    }
  }
  return baseline;
}

RunReport api::load_baseline(const std::string& path) {
  try {
    return load_reports({path});
  } catch (const InputError& error) {
    throw InputError("--baseline: {}", error.what());
  }
}

void hold_to_baseline(SavedReport& report, const SavedReport& baseline, const std::string& path) {
  if (report.index() != baseline.index()) {
    throw InputError("--baseline {} is {}from `watch`, and this report is{}", path,
                     baseline.index() == 0 ? "not " : "", baseline.index() == 0 ? "" : " not");
  }
  std::visit(
      [&]<class Report>(Report& now) {
        now.baseline = api::changes_since(std::get<Report>(baseline), now, path);
      },
      report);
}

}  // namespace opdiff
