#include "api/run.h"

#include "api/baseline/baseline.h"
#include "api/capture.h"
#include "api/inputs/original.h"
#include "api/inputs/source_text.h"
#include "api/options/arguments.h"
#include "api/options/policy.h"
#include "api/options/recipe.h"
#include "api/options/target.h"
#include "api/run_notes.h"
#include "api/tracing.h"
#include "compare/measures/logits.h"
#include "compare/sample_series.h"
#include "core/error.h"
#include "io/tensors/npz.h"
#include "opdiff/session.h"
#include "reports/json/json.h"
#include "reports/sentences/facts.h"
#include "tools/diff/counterparts.h"

namespace opdiff {
namespace api {
namespace {

// The command line refuses these as it parses them.
void check_ranges(const RunOptions& options) {
  const auto require = [](bool is_sound, const char* what) {
    if (!is_sound) throw InputError("the option {}", what);
  };
  require(options.repeats.value_or(1) >= 1, "repeats must be 1 or more");
  require(options.most_iterations.value_or(1) >= 1, "most_iterations must be 1 or more");
  require(options.tolerance.value_or(0) >= 0, "tolerance must be 0 or more");
  require(options.min_top1.value_or(0) >= 0 && options.min_top1.value_or(0) <= 1,
          "min_top1 must be from 0 to 1");
  require(options.max_kl.value_or(0) >= 0, "max_kl must be 0 or more");
  require(options.loss_scale.value_or(1) > 0, "loss_scale must be positive");
  const Format accumulator = options.accumulator.value_or(Format::fp32);
  require(accumulator == Format::fp32 || accumulator == Format::fp16,
          "accumulator must be fp32 or fp16");
  require(options.gpu_model.empty() || find_tensor_core(options.gpu_model) != nullptr,
          "gpu_model names no GPU that opdiff knows");
  if (options.trace.empty() && !options.trace_tensors.empty())
    throw InputError("--trace-tensors needs --trace FILE");
}

Settings settings_of(const RunOptions& options, Monitor& monitor) {
  check_ranges(options);
  Settings settings{.policy = policy_of(options),
                    .tolerance = options.tolerance,
                    .repeats = options.repeats.value_or(1),
                    .monitor = &monitor,
                    .logits = options.logits,
                    .logit_limits = {options.min_top1, options.max_kl}};
  settings.most_iterations = options.most_iterations.value_or(settings.most_iterations);
  return settings;
}

// A command cannot name what is in memory, or in a file that is about to go.
bool has_command(const Model& model, const RunOptions& options) {
  const auto is_path = [](const TensorSource& x) { return std::holds_alternative<TensorPath>(x); };
  return model.contents().label.empty() &&
         (!options.original || options.original->contents().label.empty()) &&
         std::ranges::all_of(options.inputs, is_path) &&
         std::ranges::all_of(options.calibration, is_path) &&
         std::ranges::all_of(options.recorded, is_path);
}

NamedArrays named_as_asked(const std::map<ValueId, Array>& outputs,
                           const PreparedSample& prepared) {
  NamedArrays named;
  for (const auto& [name, id] : prepared.output_names) {
    if (outputs.contains(id))
      std::ranges::move(as_named(name, outputs.at(id)), std::back_inserter(named));
  }
  return named;
}

// A runtime that dumps 16-bit tensors where the graph has FP32 has told its precision.
std::optional<Format> precision_shown(const Graph& graph, const Recording& recording) {
  for (const auto& [id, array] : recording) {
    if (graph.holds_floats(id) && size_of(array.dtype) == 2 && is_float(array.dtype) &&
        size_of(graph.values[id].dtype) > 2)
      return format_of(array.dtype);
  }
  return std::nullopt;
}

std::vector<bool> breakpoints_in(const Program& program, const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    const std::vector<bool> nodes = matched_by(program.graph(), {pattern}, "--break-at");
    if (std::ranges::none_of(program.nodes(), [&](NodeId id) { return nodes[id]; }))
      throw InputError("--break-at {} matches only ops that the outputs do not need", pattern);
  }
  return patterns.empty() ? std::vector<bool>()
                          : matched_by(program.graph(), patterns, "--break-at");
}

// Real kernels cannot be run again in another precision, but their emulation can.
void borrow_cure(const Program& program, const Backends& backends, Settings settings,
                 RunReport& report) {
  if (!report.culprit || !is_of_precision(report.culprit->cause)) return;
  settings.taps = {};
  settings.seeks_headroom = false;
  const Program needed = program.span(program.outputs(), {});
  const RunReport emulated =
      diagnose(needed, nullptr, {backends.reference, backends.emulation, backends.threads},
               settings)
          .result;
  if (!emulated.culprit || emulated.culprit->cause != report.culprit->cause) return;
  if (emulated.cure && emulated.cure->change) report.cure = emulated.cure;
  if (emulated.loss_scale) report.loss_scale = emulated.loss_scale;
}

std::string why_reference_fails(const OpError& error, const PreparedSample& prepared) {
  const auto* at = dynamic_cast<const ReferenceFailure*>(&error);
  std::string text = at != nullptr
                         ? reports::failed_op_phrase(at->failure) + ": " + at->failure.error
                         : error.what();
  const fact::GeneratedInputs& generated = prepared.generated.inputs;
  if (!generated.inputs.empty()) text += ". " + reports::generated_phrase(generated);
  return text;
}

double largest_share(const LogitLimits& limits, const RunReport& report) {
  double largest = 0;
  for (const OutputReport& output : report.outputs) {
    if (!output.logits || !limits.any()) continue;
    LogitsReport limited = *output.logits;
    limited.limits = limits;
    largest = std::max(largest, share_of_limits(limited));
  }
  return largest;
}

}  // namespace

Run::Run(Call& call, Model model, RunOptions options)
    : call_(&call),
      model_(std::move(model)),
      options_(std::move(options)),
      settings_(settings_of(options_, call.monitor)) {
  target_ = {
      .kind = options_.target == TargetChoice::cuda ? TargetKind::cuda : TargetKind::emulated,
      .precision = settings_.policy.precision,
      .policy = settings_.policy.kind,
      .repeats = settings_.repeats,
      .kernels = options_.kernels};
  if (const std::optional<Recipe>& recipe = settings_.policy.recipe) {
    target_.recipe = recipe->name;
    target_.is_quantised = true;
    std::ranges::remove_copy_if(options_.recipe, std::back_inserter(target_.recipe_settings),
                                is_range_setting);
    settings_.quantised_tolerance = recipe->tolerance();
  }
  if (!options_.recorded.empty()) target_.kind = TargetKind::recorded;
  if (!has_command(model_, options_)) options_.arguments.clear();
  if (!options_.baseline.empty() && !call.baseline)
    call.baseline = load_baseline(options_.baseline);
  if (!options_.save_outputs.empty()) saved_.emplace(options_.save_outputs);
  if (!options_.trace.empty()) trace_.emplace(options_.trace);
}

Devices& Run::devices() { return devices_ ? *devices_ : devices_.emplace(call_->resources); }

std::vector<Sample> Run::samples() {
  const Graph& graph = file().graph;
  std::vector<Sample> all =
      find_samples(graph, options_.inputs, options_.recorded, most_bytes_in(call_->resources),
                   shapes_of(graph, options_));
  call_->destinations.spare(all);
  return all;
}

PreparedSample Run::prepare(const Sample& sample) {
  std::optional<StageTimer> timer(std::in_place, call_->monitor, Stage::loading);
  PreparedSample prepared = prepare_sample(file().graph, model_.name(), options_, sample,
                                           devices().reference, devices().most_bytes);
  if (prepared.recording) follow_recorded_precision(*prepared.recording, prepared);
  timer.reset();
  require_logits(prepared.program, settings_.logits, settings_.logit_limits);
  if (!is_set_up_) set_up(prepared);
  is_set_up_ = true;
  return prepared;
}

void Run::set_up(const PreparedSample& first) {
  const Graph& graph = file().graph;
  const Backends emulation{&devices().reference, &devices().emulated, &devices().threads};
  target_.is_quantised |= std::ranges::any_of(
      first.program.nodes(), [&](NodeId id) { return graph.nodes[id].quantised != nullptr; });
  if (settings_.policy.recipe) set_up_recipe(first.program, emulation);
  if (!options_.original) return;
  const Graph& original = options_.original->contents().imported().graph;
  counterparts_ = find_counterparts(original, graph);
  if (!is_quantised_from(original, graph)) return;
  settings_.quantised_tolerance =
      std::max(settings_.quantised_tolerance.value_or(0), tolerance_of_file(graph));
  if (!quantisation_) {
    quantisation_.emplace(original_for(first).program, first.program, counterparts_, settings_,
                          emulation);
  }
}

void Run::set_up_recipe(const Program& program, const Backends& emulation) {
  backends();
  require_products(program, settings_.policy, model_.name());
  if (!options_.calibration.empty()) {
    const Graph& graph = file().graph;
    const std::vector<Sample> all = find_samples(graph, options_.calibration, {},
                                                 devices().most_bytes, shapes_of(graph, options_));
    call_->destinations.spare(all);
    RunOptions unmasked = options_;
    unmasked.output_masks.clear();
    const auto prepare = [&](const Sample& sample) {
      return prepare_sample(graph, model_.name(), unmasked, sample, devices().reference,
                            devices().most_bytes);
    };
    calibrate(all, prepare, emulation, settings_);
    if (settings_.policy.recipe.value_or(Recipe()).can_be_calibrated())
      target_.calibration_samples = std::ssize(all);
    // A trace holds the ranges in place of the data.
    std::erase_if(options_.recipe, is_range_setting);
    for (const auto& [op, ranges] : settings_.policy.fixed_ranges)
      options_.recipe.push_back(range_setting(op, ranges));
  }
  quantisation_.emplace(program, settings_, emulation);
}

Original Run::original_for(const PreparedSample& prepared) {
  const Model& original = options_.original ? *options_.original : model_;
  return original_of(original.contents().imported().graph, original.name(), prepared,
                     counterparts_);
}

Program Run::float_program(const PreparedSample& prepared) {
  return settings_.policy.recipe ? prepared.program : original_for(prepared).program;
}

const Backends& Run::backends() {
  return backends_
             ? *backends_
             : backends_.emplace(choose_backends(options_, settings_.policy, devices(), target_));
}

RunReport Run::or_give_up(const std::function<RunReport()>& work) {
  RunReport report;
  try {
    report = work();
  } catch (const InputError&) {
    throw;
  } catch (const Interrupted& stopped) {
    report.obstacle = stopped.interruption.obstacle;
  } catch (const DeviceError& failure) {
    report.obstacle = fact::DeviceFailure{failure.what()};
    call_->monitor.listener().on_interruption(
        {Stage::loading, fact::DeviceFailure{failure.what()}});
  } catch (const Error& obstacle) {
    report.obstacle = fact::Text{obstacle.what()};
  } catch (const std::bad_alloc&) {
    report.obstacle = fact::Impasse::out_of_memory;
  }
  if (devices_ && devices_->memory.most_spilled() > 0)
    report.notes.emplace_back(fact::Spilled{devices_->memory.most_spilled(), devices_->most_bytes});
  report.model = model_.name();
  report.arguments = run_command(options_.arguments);
  report.target = target_;
  if (report.cure && report.cure->change)
    report.cure->command = run_command(with_change(options_.arguments, *report.cure->change));
  return report;
}

RunReport Run::judge() {
  return or_give_up([this] { return judge_samples(); });
}

RunReport Run::finish(RunReport report) {
  if (report.culprit && options_.shows_source)
    report.culprit->listing =
        lines_around(report.culprit->op.source, !model_.contents().label.empty());
  if (call_->baseline) report.baseline = changes_since(*call_->baseline, report, options_.baseline);
  if (!trace_ || model_.contents().obstacle) return report;
  const StageTimer timer(call_->monitor, Stage::writing);
  try {
    trace_->write_capture(capture_of(model_, options_, settings_.policy));
    trace_->finish(reports::json_report(report));
  } catch (const InputError& error) {
    throw UnwrittenTrace(error, std::move(report));
  }
  return report;
}

void Run::tell_quantisation(const PreparedSample& prepared, RunReport& report) {
  if (!quantisation_) return;
  quantisation_->name_culprit(report);
  if (options_.ranking != RankingChoice::none) quantisation_->add_sample(float_program(prepared));
}

RunReport Run::judge_samples() {
  const std::vector<Sample> all = samples();
  target_.is_live = file().graph.framework == Framework::pytorch;
  // A model that cannot be read is reported before any sample.
  if (options_.original) options_.original->contents().imported();
  // Without the GPU that was asked for, no sample is begun.
  if (options_.target == TargetChoice::cuda) backends();
  SampleSeries series;
  NamedArrays outputs;
  // The limits on logits hold for all samples together.
  const bool pools = all.size() > 1 && settings_.logit_limits.any();
  std::pair<double, size_t> farthest{0, 0};
  for (const Sample& sample : all) {
    const bool has_run = call_->monitor.attempt(Stage::sample, [&] {
      const PreparedSample prepared = prepare(sample);
      Diagnosis diagnosis =
          judge_sample(sample, prepared, series.has_diverged(), pools ? Pass::pooled : Pass::only);
      const double share = largest_share(settings_.logit_limits, diagnosis.result);
      if (share > farthest.first) farthest = {share, &sample - all.data()};
      tell_quantisation(prepared, diagnosis.result);
      const bool leads = series.add(sample.name, std::move(diagnosis.result));
      if (leads) site_ = std::move(diagnosis.site);
      if (leads && saved_) outputs = named_as_asked(diagnosis.reference_outputs, prepared);
    });
    if (!has_run)
      series.add(sample.name, {.obstacle = call_->monitor.take_interruptions().back().obstacle});
    if (call_->monitor.has_lost_device()) break;
  }
  if (saved_) saved_->write(io::format_npz(outputs));
  RunReport report = std::move(series).result();
  if (pools && !report.culprit) hold_to_logit_limits(all[farthest.second], farthest.second, report);
  add_quantisation(report);
  return report;
}

void Run::hold_to_logit_limits(const Sample& farthest, size_t index, RunReport& report) {
  bool is_sound = true;
  for (OutputReport& output : report.outputs) {
    if (!output.logits) continue;
    output.logits->limits = settings_.logit_limits;
    is_sound &= output.logits->is_sound();
  }
  if (is_sound) return;
  Diagnosis diagnosis = judge_sample(farthest, prepare(farthest), false, Pass::again);
  RunReport& found = diagnosis.result;
  if (quantisation_) quantisation_->name_culprit(found);
  report.sample = index;
  report.samples[index].verdict = report.verdict =
      found.culprit ? Verdict::diverged : Verdict::incomplete;
  if (found.culprit) report.samples[index].culprit = found.culprit->op;
  if (!found.culprit) report.obstacle = found.obstacle;
  report.culprit = std::move(found.culprit);
  report.cure = std::move(found.cure);
  site_ = std::move(diagnosis.site);
}

void Run::add_quantisation(RunReport& report) {
  if (quantisation_ && !call_->monitor.has_lost_device())
    quantisation_->explain(options_.ranking.value_or(RankingChoice::quick), report);
  if (target_.is_quantised && !options_.original && !settings_.policy.recipe &&
      options_.recorded.empty() && report.verdict == Verdict::agree)
    report.notes.emplace_back(fact::NoOriginal());
  if (!options_.calibration.empty() && quantisation_ && target_.calibration_samples == 0)
    report.notes.emplace_back(fact::IdleCalibration());
}

void Run::follow_recorded_precision(const Recording& recording, PreparedSample& prepared) {
  const std::optional<Format> shown = precision_shown(prepared.program.graph(), recording);
  if (!shown || target_.is_live || (options_.precision && !infers_precision_)) return;
  infers_precision_ = true;
  target_.precision = settings_.policy.precision = shown;
  options_.precision = shown == Format::bf16 ? Precision::bf16 : Precision::fp16;
  prepared.notes.emplace_back(fact::RecordedPrecision{*shown});
}

Diagnosis Run::judge_sample(const Sample& sample, const PreparedSample& prepared, bool has_diverged,
                            Pass pass) {
  // The report is on the first sample that diverges.
  Settings settings = settings_;
  settings.seeks_cure = !has_diverged;
  settings.seeks_headroom = pass != Pass::again;
  if (pass == Pass::pooled) settings.logit_limits = {};
  const bool is_traced = trace_ && pass != Pass::again;
  std::optional<Original> original;
  if (options_.original) settings.original = &original.emplace(original_for(prepared));
  if (is_traced)
    trace_sample(*trace_, options_.trace_tensors, sample.name, prepared, settings.taps);
  const std::vector<bool> breakpoints = breakpoints_in(prepared.program, options_.break_at);
  if (call_->monitor.listener().wants_snapshots()) {
    settings.taps.breakpoints = breakpoints;
    settings.taps.shows_culprit = options_.break_at_culprit && !has_diverged;
  }
  try {
    Diagnosis diagnosis =
        diagnose(prepared.program, prepared.recording ? &*prepared.recording : nullptr, backends(),
                 settings);
    RunReport& report = diagnosis.result;
    if (target_.is_live && prepared.recording && settings.seeks_cure)
      borrow_cure(prepared.program, backends(), settings, report);
    add_run_notes(settings.policy, prepared, report);
    if (report.conversion && options_.original) {
      report.conversion->original = options_.original->name();
      for (const auto& [id, altered] : counterparts_.constants)
        report.conversion->constants.emplace_back(altered.change);
    }
    if (is_traced) trace_->end_sample(report);
    target_.narrowest = report.target.narrowest;
    target_.accumulator = report.target.accumulator;
    return diagnosis;
  } catch (const OpError& error) {
    throw InputError("{}{}: {}", model_.name(),
                     sample.inputs.empty() ? "" : " on " + sample.inputs[0].label,
                     why_reference_fails(error, prepared));
  }
}

}  // namespace api

RunReport Session::run(const Model& model, const RunOptions& options) const {
  api::Call call{resources_, api::destinations_of(model, options), Monitor(options.listener)};
  api::Run run(call, model, api::with_stored_options(model, options, resources_));
  return run.finish(run.judge());
}

std::string_view version() { return OPDIFF_VERSION; }

}  // namespace opdiff
