#include "cli/examination.h"

#include "cli/capture.h"
#include "cli/context.h"
#include "cli/crash_handler.h"
#include "cli/flag_values.h"
#include "cli/original.h"
#include "cli/policy.h"
#include "cli/progress_bar.h"
#include "cli/target.h"
#include "cli/tracing.h"
#include "compare/sample_series.h"
#include "io/tensors/npz.h"
#include "reports/json/json.h"
#include "reports/sentences/facts.h"
#include "tools/diff/counterparts.h"

namespace opdiff::cli {
namespace {

Settings settings_of(const RunOptions& options) {
  Settings settings{policy_of(options.plan)};
  if (!options.repeat.empty()) settings.repeats = parse_count("--repeat", options.repeat, 1);
  if (!options.tolerance.empty()) settings.tolerance = parse_tolerance(options.tolerance);
  if (!options.max_iterations.empty()) {
    settings.most_iterations = parse_count("--max-iterations", options.max_iterations, 1);
  }
  return settings;
}

NamedArrays named_as_asked(const std::map<ValueId, Array>& outputs, const PreparedSample& loaded) {
  NamedArrays named;
  for (const auto& [name, id] : loaded.output_names) {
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

}  // namespace

Examination::Examination(RunOptions options, const Console& console, std::shared_ptr<Model> model,
                         std::shared_ptr<Model> original)
    : options_(std::move(options)),
      settings_(settings_of(options_)),
      console_(console),
      model_(std::move(model)),
      original_(std::move(original)),
      breakpoints_(options_, console) {
  if (options_.trace.empty() && !options_.trace_tensors.empty())
    throw InputError("--trace-tensors needs --trace FILE");
  target_ = {.kind = options_.target == "cuda" ? TargetKind::cuda : TargetKind::emulated,
             .precision = settings_.policy.precision,
             .policy = settings_.policy.kind,
             .repeats = settings_.repeats};
  if (!options_.recorded.empty()) target_.kind = TargetKind::recorded;
  if (!options_.save_outputs.empty()) saved_.emplace(options_.save_outputs);
  if (!options_.trace.empty()) trace_.emplace(options_.trace);
}

Devices& Examination::devices() {
  return devices_ ? *devices_ : devices_.emplace(options_.hardware);
}

const std::shared_ptr<Model>& Examination::model() {
  if (!model_)
    model_ = std::make_shared<Model>(load_model(options_.graph.model, options_.graph.checkpoint));
  return model_;
}

std::vector<Sample> Examination::samples() {
  const int64_t most_bytes = devices().most_bytes;
  return find_samples(model()->graph, options_.graph.inputs, options_.recorded, most_bytes,
                      shapes_of(model()->graph, options_));
}

PreparedSample Examination::load(const Sample& sample) {
  PreparedSample loaded =
      load_program(model()->graph, options_, sample, devices().reference, devices().most_bytes);
  if (loaded.recording) follow_recorded_precision(*loaded.recording, loaded);
  return loaded;
}

const Backends& Examination::backends() {
  return backends_ ? *backends_ : backends_.emplace(choose_backends(options_, devices(), target_));
}

RunReport Examination::or_give_up(const std::function<RunReport()>& work) {
  RunReport result;
  try {
    result = work();
  } catch (const InputError&) {
    throw;
  } catch (const DeviceError& failure) {
    result.obstacle = fact::DeviceFailure{failure.what()};
    gpu_failed_ = when_among_ops();
  } catch (const Error& obstacle) {
    result.obstacle = fact::Text{obstacle.what()};
  } catch (const std::bad_alloc&) {
    result.obstacle = fact::Impasse::out_of_memory;
  }
  result.model = options_.graph.model;
  result.arguments = essential_arguments(options_);
  result.target = target_;
  return result;
}

RunReport Examination::examine() {
  return or_give_up([this] { return examine_samples(); });
}

void Examination::finish(const RunReport& result) {
  if (trace_ && model_) {
    trace_->write_capture(capture_of(*model_, original_.get(), options_, settings_.policy));
    trace_->finish(reports::json_report(result));
  }
  breakpoints_.finish(result);
  if (!gpu_failed_.empty())
    *console_.error.text << "opdiff: the GPU failed " << gpu_failed_ << '\n';
}

RunReport Examination::examine_samples() {
  const std::vector<Sample> all = samples();
  if (!options_.reference.empty()) {
    if (!original_)
      original_ =
          std::make_shared<Model>(load_model(options_.reference, options_.graph.checkpoint, true));
    counterparts_ = find_counterparts(original_->graph, model_->graph);
  }
  SampleSeries series;
  NamedArrays outputs;
  for (const Sample& sample : all) {
    try {
      const PreparedSample loaded = load(sample);
      settings_.seeks_cure = !series.has_diverged();
      Diagnosis diagnosis = examine_sample(sample, loaded);
      if (!series.add(sample.name, std::move(diagnosis.result))) continue;
      site_ = std::move(diagnosis.site);
      if (saved_) outputs = named_as_asked(diagnosis.reference_outputs, loaded);
    } catch (const LimitError& limit) {
      series.add(sample.name, {.obstacle = fact::Text{limit.what()}});
    }
  }
  if (saved_) saved_->write(io::format_npz(outputs));
  return std::move(series).result();
}

void Examination::follow_recorded_precision(const Recording& recording, PreparedSample& loaded) {
  const std::optional<Format> shown = precision_shown(loaded.program.graph(), recording);
  if (!shown || (!options_.plan.precision.empty() && !infers_precision_)) return;
  infers_precision_ = true;
  target_.precision = settings_.policy.precision = shown;
  options_.plan.precision = name_of(*shown);
  loaded.notes.emplace_back(fact::RecordedPrecision{*shown});
}

Diagnosis Examination::examine_sample(const Sample& sample, const PreparedSample& loaded) {
  ProgressBar bar(console_.error);
  Settings settings = settings_;
  settings.progress = std::bind_front(&ProgressBar::show, &bar);
  std::optional<Original> original;
  if (original_) {
    settings.original =
        &original.emplace(original_of(original_->graph, options_.reference, loaded, counterparts_));
  }
  if (trace_) trace_sample(*trace_, options_.trace_tensors, sample.name, loaded, settings);
  breakpoints_.arm(loaded.program, settings);
  try {
    Diagnosis diagnosis = diagnose(loaded.program, loaded.recording ? &*loaded.recording : nullptr,
                                   backends(), settings);
    add_context(options_, settings.policy, loaded, diagnosis.result);
    if (std::optional<Conversion>& conversion = diagnosis.result.conversion) {
      conversion->original = options_.reference;
      for (const auto& [id, altered] : counterparts_.constants)
        conversion->constants.emplace_back(altered.change);
    }
    if (trace_) trace_->end_sample(diagnosis.result);
    target_.narrowest = diagnosis.result.target.narrowest;
    target_.accumulator = diagnosis.result.target.accumulator;
    return diagnosis;
  } catch (const OpError& error) {
    const fact::GeneratedInputs& inputs = loaded.generated.inputs;
    const std::string generated = inputs.inputs.empty() ? "" : reports::generated_phrase(inputs);
    const auto* at = dynamic_cast<const ReferenceFailure*>(&error);
    throw InputError(
        "{}{}: {}{}", options_.graph.model,
        sample.inputs.empty() ? "" : " on " + sample.inputs[0].label,
        at ? reports::failed_op_phrase(at->failure) + ": " + at->failure.error : error.what(),
        generated.empty() ? "" : ". " + generated);
  }
}

}  // namespace opdiff::cli
