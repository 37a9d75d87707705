#pragma once

// The library's calls. Bad input throws InputError. A limit or a failed device does not: the report
// then holds what was found before it. Every result owns its data.

#include <string>
#include <variant>
#include <vector>

#include "opdiff/doctor_report.h"
#include "opdiff/error.h"
#include "opdiff/graph_difference.h"
#include "opdiff/inspection.h"
#include "opdiff/options.h"
#include "opdiff/run_report.h"
#include "opdiff/value_difference.h"
#include "opdiff/watch_report.h"

namespace opdiff {

// The work is done, but its trace could not be written.
struct UnwrittenTrace : InputError {
  UnwrittenTrace(const InputError& error, RunReport report)
      : InputError(error), report(std::move(report)) {}
  RunReport report;
};

// Each call takes its own threads, memory and device, within the resources, so any number may go
// on at once.
class Session {
 public:
  explicit Session(const Resources& resources = {}) : resources_(resources) {}

  // Runs every op on the reference and on the target, and names the first that diverges.
  RunReport run(const Model& model, const RunOptions& options = {}) const;
  // Runs the model and `options.original` in FP64, and names the first op whose values the original
  // has nowhere. The two need share no names: inputs and outputs then pair by position.
  RunReport compare(const Model& model, const RunOptions& options) const;
  // Writes a mixed-precision model that agrees. The report is on that file, or on what prevents
  // one.
  RunReport fix(const Model& model, const FixOptions& options) const;
  // Writes the smallest graph and data that fail for the same cause.
  RunReport reduce(const Model& model, const ReduceOptions& options) const;
  // Tests the GPU and the BLAS on shapes known to break them.
  DoctorReport doctor(Listener* listener = nullptr) const;

 private:
  Resources resources_;
};

// What a run with these options would do. `why` has patterns of ops to explain.
Inspection inspect(const Model& model, const RunOptions& options = {},
                   const std::vector<std::string>& why = {}, const Resources& resources = {});

// Two graphs by structure, or two traces or recordings by value.
using Difference = std::variant<GraphDifference, ValueDifference>;
Difference diff(const std::string& first, const std::string& second,
                const DiffOptions& options = {}, const Resources& resources = {});

// From JSON reports or traces of any release. Several merge, as samples of one run.
RunReport load_reports(const std::vector<std::string>& paths);
RunReport parse_report(std::string_view json);

// The same, or the JSON of `opdiff watch`. Several of those merge, as the ranks of one run.
using SavedReport = std::variant<RunReport, watch::WatchReport>;
SavedReport load_saved_reports(const std::vector<std::string>& paths);
SavedReport parse_saved_report(std::string_view json);

// Sets the report's `baseline` from an earlier report of the same kind, which `path` has named.
void hold_to_baseline(SavedReport& report, const SavedReport& baseline, const std::string& path);
// Takes out the text of the user's program. Files, lines and modules stay.
void omit_source_text(SavedReport& report);

// "0.1.0"
std::string_view version();

}  // namespace opdiff
