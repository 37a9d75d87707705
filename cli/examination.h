#pragma once

#include "cli/breakpoints.h"
#include "cli/devices.h"
#include "cli/load.h"
#include "cli/model.h"
#include "io/output_file.h"
#include "tools/trace/writer.h"

namespace opdiff::cli {

// One model under the flags of `opdiff run`, which `fix` and `reduce` take too. Each part is loaded
// when it is first asked for.
class Examination {
 public:
  // A model that is null is loaded from the path in the options.
  Examination(RunOptions options, const Console& console, std::shared_ptr<Model> model = nullptr,
              std::shared_ptr<Model> original = nullptr);
  Examination(const Examination&) = delete;
  Examination& operator=(const Examination&) = delete;

  const RunOptions& options() const { return options_; }
  const Settings& settings() const { return settings_; }
  const std::shared_ptr<Model>& model();
  std::vector<Sample> samples();
  PreparedSample load(const Sample& sample);
  const Backends& backends();

  // Work that cannot start or go on still gives a result, unless the input is at fault.
  RunReport or_give_up(const std::function<RunReport()>& work);
  // Runs every sample.
  RunReport examine();
  // Of the sample that the result is on.
  const std::optional<CulpritSite>& site() const { return site_; }

  // After the reports: the trace, and the stop for a debugger.
  void finish(const RunReport& result);

 private:
  Devices& devices();
  RunReport examine_samples();
  Diagnosis examine_sample(const Sample& sample, const PreparedSample& loaded);
  void follow_recorded_precision(const Recording& recording, PreparedSample& loaded);

  RunOptions options_;
  Settings settings_;
  Console console_;
  TargetReport target_;
  bool infers_precision_ = false;
  std::string gpu_failed_;  // at which op
  std::optional<Devices> devices_;
  std::optional<Backends> backends_;
  std::shared_ptr<Model> model_;
  std::shared_ptr<Model> original_;
  Counterparts counterparts_;
  Breakpoints breakpoints_;
  std::optional<CulpritSite> site_;
  std::optional<io::OutputFile> saved_;
  std::optional<trace::Writer> trace_;
};

inline ExitCode exit_code_of(Verdict verdict) {
  return std::array{success, diverged, incomplete}.at(static_cast<size_t>(verdict));
}

}  // namespace opdiff::cli
