#pragma once

#include <functional>
#include <optional>

#include "api/destinations.h"
#include "api/devices.h"
#include "api/inputs/prepared_sample.h"
#include "api/model.h"
#include "api/quantised/quantisation.h"
#include "explain/diagnose.h"
#include "io/output_file.h"
#include "tools/trace/writer.h"

namespace opdiff::api {

// What all the runs of one call share.
struct Call {
  Resources resources;
  Destinations destinations;
  Monitor monitor;
  std::optional<RunReport> baseline;  // read once, since it may be a pipe
};

// One model under the options of a run, which `fix` and `reduce` take too. Each part is set up when
// it is first asked for.
class Run {
 public:
  Run(Call& call, Model model, RunOptions options);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  const RunOptions& options() const { return options_; }
  const Settings& settings() const { return settings_; }
  const ModelFile& file() const { return model_.contents().imported(); }
  std::vector<Sample> samples();
  PreparedSample prepare(const Sample& sample);
  const Backends& backends();

  // Null unless the target is quantised by a recipe, or in a file that has an original. Known once
  // a sample has been prepared.
  Quantisation* quantisation() { return quantisation_ ? &*quantisation_ : nullptr; }
  // The sample on the model that is not quantised.
  Program float_program(const PreparedSample& prepared);

  // Work that cannot start or go on still gives a report, unless the input is at fault.
  RunReport or_give_up(const std::function<RunReport()>& work);
  // Runs every sample.
  RunReport judge();
  // Of the sample that the report is on.
  const std::optional<CulpritSite>& site() const { return site_; }
  // Adds the source text and the baseline, writes the trace, and hands the report on. Throws
  // UnwrittenTrace.
  RunReport finish(RunReport report);

 private:
  // Of a sample. Where several share the limits on logits, one is judged again if they break them.
  enum class Pass : uint8_t { only, pooled, again };

  Devices& devices();
  void set_up(const PreparedSample& first);
  void set_up_recipe(const Program& program, const Backends& emulation);
  Original original_for(const PreparedSample& prepared);
  RunReport judge_samples();
  void tell_quantisation(const PreparedSample& prepared, RunReport& report);
  void add_quantisation(RunReport& report);
  Diagnosis judge_sample(const Sample& sample, const PreparedSample& prepared, bool has_diverged,
                         Pass pass);
  void hold_to_logit_limits(const Sample& farthest, size_t index, RunReport& report);
  void follow_recorded_precision(const Recording& recording, PreparedSample& prepared);

  Call* call_;
  Model model_;
  RunOptions options_;
  Settings settings_;
  TargetReport target_;
  bool infers_precision_ = false;
  std::optional<Devices> devices_;
  std::optional<Backends> backends_;
  bool is_set_up_ = false;
  Counterparts counterparts_;
  std::optional<Quantisation> quantisation_;
  std::optional<CulpritSite> site_;
  std::optional<io::OutputFile> saved_;
  std::optional<trace::Writer> trace_;
};

}  // namespace opdiff::api
