#include "api/capture.h"
#include "api/quantised/quantised_fix.h"
#include "api/run.h"
#include "compare/judge.h"
#include "core/error.h"
#include "opdiff/session.h"
#include "tools/fix/fix_plan.h"

namespace opdiff {
namespace {

using namespace api;

RunOptions options_for_fixing(RunOptions options) {
  if (options.original)
    throw InputError(
        "fix starts from the original and checks against it, so give that as MODEL, and no "
        "--reference");
  if (!options.recorded.empty()) return options;
  if (!options.precision && !options.arguments.empty())
    options.arguments.insert(options.arguments.begin(), {"--precision", "fp16"});
  const Precision precision =
      options.precision.emplace(options.precision.value_or(Precision::fp16));
  if (precision != Precision::fp16 && precision != Precision::bf16)
    throw InputError("fix writes --precision fp16, bf16 or a recipe, not {}", name_of(precision));
  return options;
}

struct Attempt {
  std::optional<FixReport> fix;  // none if no cast can cure it
  std::vector<std::string> outputs;
};

Attempt search_and_write(Run& run, double headroom, Destinations& destinations, FixedFiles& files) {
  Retyping retyping;
  std::vector<Program> samples;
  for (const Sample& sample : run.samples()) {
    const PreparedSample prepared = run.prepare(sample);
    samples.push_back(prepared.program);
    retyping.outputs = prepared.output_names;
  }
  std::optional<Trials> trials;
  try {
    trials.emplace(samples, run.backends(), run.settings());
  } catch (const BlockedOp&) {
    return {};
  } catch (const OpError&) {
    return {};
  }
  if (!trials->is_curable()) return {};
  const ModelCopier copier(run.file());
  FixPlan plan = find_fix_plan(*trials, run.settings().policy, copier.writer(), headroom);
  retyping.types = std::move(plan.types);
  for (const auto& [id, array] : samples[0].feeds()) retyping.fed.push_back(id);
  files.write([&](const Destination& to) { copier.writer().write(retyping, to); }, destinations);
  Attempt attempt{std::move(plan.fix)};
  for (const auto& [name, id] : retyping.outputs) attempt.outputs.push_back(name);
  return attempt;
}

// The ordinary report says what stands in the way.
RunReport report_no_cure(Call& call, const Model& model, const RunOptions& options) {
  Run run(call, model, options);
  RunReport report = run.judge();
  if (report.verdict == Verdict::agree) {
    report.verdict = Verdict::incomplete;
    report.obstacle = fact::Impasse::fix_not_verifiable;
  }
  report.fix.emplace();
  return run.finish(std::move(report));
}

}  // namespace

RunReport Session::fix(const Model& model, const FixOptions& options) const {
  const Model writable = writable_form(model);
  if (!(options.headroom >= 1)) throw InputError("the option headroom must be 1 or more");
  Call call{resources_, destinations_of(writable, options.run, options.output),
            Monitor(options.run.listener)};
  FixedFiles files(options.output);
  const RunOptions asked = with_stored_options(writable, options.run, resources_);
  if (asks_for_quantising(writable, asked))
    return fix_quantised(call, writable, asked, options.output, files);
  RunOptions trying = options_for_fixing(asked);
  if (!trying.recorded.empty()) {
    // A recording cannot be run again. It only tells whether a kernel is at fault.
    Run recorded(call, writable, quietly(trying));
    const std::optional<Culprit> culprit = recorded.judge().culprit;
    if (culprit && !is_of_precision(culprit->cause)) return report_no_cure(call, writable, trying);
    if (trying.inputs.empty()) trying.inputs = trying.recorded;
    trying.recorded.clear();
    trying.precision =
        recorded.settings().policy.precision == Format::bf16 ? Precision::bf16 : Precision::fp16;
  }

  Attempt attempt;
  {
    Run search(call, writable, quietly(trying));
    RunReport stopped = search.or_give_up([&] {
      attempt = search_and_write(search, options.headroom, call.destinations, files);
      return RunReport();
    });
    if (stopped.obstacle) {
      stopped.fix.emplace();
      return stopped;
    }
  }
  if (!attempt.fix) return report_no_cure(call, writable, trying);

  Run check(call, files.read_back(),
            options_for_verifying(trying, writable, options.output, attempt.outputs));
  RunReport report = check.judge();
  FixReport& fix = report.fix.emplace(std::move(*attempt.fix));
  fix.drift_after = worst_drift(report.outputs);
  if (report.verdict == Verdict::agree) fix.files = files.publish();
  return check.finish(std::move(report));
}

}  // namespace opdiff
