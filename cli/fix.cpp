#include "cli/fix.h"

#include <fstream>

#include "cli/capture.h"
#include "cli/context.h"
#include "cli/examination.h"
#include "cli/flag_values.h"
#include "cli/progress_bar.h"
#include "cli/report_files.h"
#include "compare/judge.h"
#include "tools/fix/fix_plan.h"

namespace opdiff::cli {
namespace {

constexpr double default_headroom = 4;

// The model and perhaps its weights, which lie aside until they have been verified.
class FixedFiles {
 public:
  explicit FixedFiles(std::string path) : path_(std::move(path)), model_(io::OutputFile(path_)) {}

  void write(ModelWriter& writer, const Retyping& retyping,
             const std::vector<std::string>& sources) {
    std::ofstream model(model_.path(), std::ios::binary);
    std::ofstream data;
    const auto open_data = [&]() -> std::ostream& {
      protect_sources(path_ + ".data", sources);
      data.open(data_.emplace(io::OutputFile(path_ + ".data")).path(), std::ios::binary);
      return data;
    };
    writer.write(retyping, {name(), &model, open_data});
    if (!model.flush() || (data_ && !data.flush()))
      throw InputError("cannot write {}: {}", path_, std::strerror(errno));
  }

  Model read_back() const {
    trace::CarriedModel carried{{{name(), io::map_file(model_.path())}}, name()};
    if (data_) carried.files[name() + ".data"] = io::map_file(data_->path());
    return import_carried(std::move(carried));
  }

  std::vector<std::string> publish() const {
    if (data_) data_->publish();
    model_.publish();
    return data_ ? std::vector{path_, path_ + ".data"} : std::vector{path_};
  }

 private:
  std::string name() const { return std::filesystem::path(path_).filename(); }

  std::string path_;
  io::Draft model_;
  std::optional<io::Draft> data_;
};

RunOptions options_for_fixing(const FixOptions& fix) {
  RunOptions options = with_stored_flags(fix.run);
  if (!options.reference.empty())
    throw InputError(
        "fix starts from the original and checks against it, so give that as MODEL, and no "
        "--reference");
  std::string& precision = options.plan.precision;
  if (precision.empty() && options.recorded.empty()) {
    precision = "fp16";
    options.arguments.insert(options.arguments.begin() + 1, {"--precision", precision});
  }
  if (options.recorded.empty() && precision != "fp16" && precision != "bf16")
    throw InputError("fix writes --precision fp16 or bf16, not {}", precision);
  return options;
}

// With no trace, no saved outputs and no stop, which belong to the run that is reported.
RunOptions quietly(RunOptions options) {
  options.trace = options.save_outputs = "";
  options.trace_tensors = options.break_at = {};
  options.break_at_culprit = false;
  return options;
}

// The file runs in the types that it declares, against its original.
RunOptions options_for_verifying(RunOptions options, const std::string& file,
                                 const std::vector<std::string>& outputs) {
  std::vector<std::string>& words = options.arguments;
  words = without_flags(essential_arguments(options),
                        {"--precision", "--policy", "--keep-fp32", "--recorded"});
  const auto model = std::find(words.rbegin(), words.rend(), options.graph.model);
  if (model != words.rend()) *model = file;
  words.insert(std::ranges::find(words, "--"), {"--reference", options.graph.model});
  options.reference = std::exchange(options.graph.model, file);
  options.graph.outputs = outputs;
  options.plan = {.accumulate = options.plan.accumulate};
  return options;
}

struct Attempt {
  std::optional<FixReport> fix;  // none if no cast can cure it
  std::vector<std::string> outputs;
};

Attempt search_and_write(Examination& examination, const Console& console, double headroom,
                         const std::string& path, FixedFiles& files) {
  std::vector<std::string> sources = sources_of(examination.options().graph);
  Retyping retyping;
  std::vector<Program> samples;
  for (const Sample& sample : examination.samples()) {
    const PreparedSample loaded = examination.load(sample);
    samples.push_back(loaded.program);
    retyping.outputs = loaded.output_names;
  }
  for (const auto& [name, bytes] : examination.model()->files.opened()) sources.push_back(name);
  protect_sources(path, sources);
  ProgressBar bar(console.error);
  Settings settings = examination.settings();
  settings.progress = std::bind_front(&ProgressBar::show, &bar);
  std::optional<Trials> trials;
  try {
    trials.emplace(samples, examination.backends(), settings);
  } catch (const BlockedOp&) {
    return {};
  } catch (const OpError&) {
    return {};
  }
  if (!trials->is_curable()) return {};
  const std::unique_ptr<ModelWriter> writer = open_writer(*examination.model());
  FixPlan fix_plan = find_fix_plan(*trials, settings.policy, *writer, headroom);
  retyping.types = std::move(fix_plan.types);
  for (const auto& [id, array] : samples[0].feeds()) retyping.fed.push_back(id);
  files.write(*writer, retyping, sources);
  Attempt attempt{std::move(fix_plan.fix)};
  for (const auto& [name, id] : retyping.outputs) attempt.outputs.push_back(name);
  return attempt;
}

// The ordinary report says what stands in the way.
ExitCode report_no_cure(const RunOptions& options, const Console& console,
                        const ReportFiles& reports, const std::shared_ptr<Model>& model) {
  Examination examination(options, console, model);
  RunReport result = examination.examine();
  if (result.verdict == Verdict::agree) {
    result.verdict = Verdict::incomplete;
    result.obstacle = fact::Impasse::fix_not_verifiable;
  }
  result.fix.emplace();
  reports.write(result);
  examination.finish(result);
  return exit_code_of(result.verdict);
}

}  // namespace

ExitCode fix_command(const FixOptions& fix, const Console& console) {
  const double headroom = fix.headroom.empty() ? default_headroom : parse_headroom(fix.headroom);
  const ReportFiles reports(console, fix.run, fix.output);
  FixedFiles files(fix.output);
  RunOptions options = options_for_fixing(fix);
  std::shared_ptr<Model> original;
  if (!options.recorded.empty()) {
    // A recording cannot be run again. It only tells whether a kernel is at fault.
    Examination recorded(quietly(options), console);
    const std::optional<Culprit> culprit = recorded.examine().culprit;
    original = recorded.model();
    if (culprit && !is_of_precision(culprit->cause))
      return report_no_cure(options, console, reports, original);
    if (options.graph.inputs.empty()) options.graph.inputs = options.recorded;
    options.recorded.clear();
    if (recorded.settings().policy.precision != Format::bf16) options.plan.precision = "fp16";
    if (options.plan.precision.empty()) options.plan.precision = "bf16";
  }
  Attempt attempt;
  {
    Examination search(quietly(options), console, original);
    RunReport stopped = search.or_give_up([&] {
      attempt = search_and_write(search, console, headroom, fix.output, files);
      return RunReport();
    });
    if (stopped.obstacle) {
      stopped.fix.emplace();
      reports.write(stopped);
      search.finish(stopped);
      return incomplete;
    }
    original = search.model();
  }
  if (!attempt.fix) return report_no_cure(options, console, reports, original);

  Examination check(options_for_verifying(options, fix.output, attempt.outputs), console,
                    std::make_shared<Model>(files.read_back()), original);
  RunReport result = check.examine();
  FixReport& repair = result.fix.emplace(std::move(*attempt.fix));
  repair.drift_after = worst_drift(result.outputs);
  if (result.verdict == Verdict::agree) repair.files = files.publish();
  reports.write(result);
  check.finish(result);
  return exit_code_of(result.verdict);
}

}  // namespace opdiff::cli
