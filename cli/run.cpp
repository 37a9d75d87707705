#include "cli/run.h"

#include <algorithm>

#include "cli/context.h"
#include "cli/flag_values.h"
#include "cli/hardware.h"
#include "cli/model.h"
#include "cli/policy.h"
#include "cli/progress_bar.h"
#include "cli/report_sink.h"
#include "io/npz.h"
#include "verdict/diagnose.h"

namespace opdiff::cli {
namespace {

Settings settings_of(const RunOptions& options) {
  Settings settings{policy_of(options.plan)};
  settings.repeats = parse_count("--repeat", options.repeat, 1);
  if (!options.tolerance.empty()) settings.tolerance = parse_tolerance(options.tolerance);
  if (!options.max_iterations.empty()) {
    settings.most_iterations = parse_count("--max-iterations", options.max_iterations, 1);
  }
  return settings;
}

// Fills in `target` as it goes, so that a failure is reported against the right one.
Backends choose_backends(const RunOptions& options, Hardware& hardware, TargetReport& target) {
  const TensorCore* core = find_tensor_core(options.gpu_model);
  const bool emulate = options.target == "emulated" || core != nullptr;
  if (emulate && (options.target == "cuda" || hardware.device)) {
    throw InputError("{} asks for a GPU, and {} for its emulation",
                     hardware.device ? "--device" : "--target cuda",
                     core != nullptr ? "--gpu-model" : "--target emulated");
  }
  const bool needs_cores = target.precision && *target.precision < Format::fp32;
  if (core != nullptr && needs_cores && !core->takes(*target.precision)) {
    throw InputError("--gpu-model {} has no tensor cores for --precision {}", core->name,
                     name_of(*target.precision));
  }
  if (!emulate) {
    target.kind = "cuda";
    try {
      hardware.open_gpu(options.target == "cuda");
    } catch (const DeviceError& error) {
      throw DeviceError("{}. --target emulated runs on the CPU", error.what());
    }
  }
  if (hardware.gpu) {
    target.device = hardware.gpu->info();
    return {&hardware.reference, hardware.gpu.get(), &hardware.threads, &hardware.bounds};
  }
  hardware.emulated.follow(core);
  target.kind = "emulated";
  target.gpu_model = options.gpu_model;
  target.why_no_gpu = hardware.why_no_gpu;
  return {&hardware.reference, &hardware.emulated, &hardware.threads};
}

NamedArrays named_as_asked(const std::map<ValueId, Array>& outputs, const Loaded& loaded) {
  NamedArrays named;
  for (const auto& [name, id] : loaded.output_names) {
    if (outputs.contains(id)) named.push_back({name, outputs.at(id)});
  }
  return named;
}

Result examine(const RunOptions& options, Settings settings, const Console& console,
               TargetReport& target) {
  Hardware hardware(options.hardware);
  std::optional<io::OutputFile> saved;
  if (!options.save_outputs.empty()) saved.emplace(options.save_outputs);
  const Model model = load_model(options.graph.model, options.graph.checkpoint);
  const Loaded loaded = load_program(model.graph, options, hardware.reference, hardware.most_bytes);
  const Backends backends = choose_backends(options, hardware, target);
  ProgressBar bar(console.error);
  settings.progress = std::bind_front(&ProgressBar::show, &bar);
  try {
    Diagnosis diagnosis = diagnose(loaded.program, backends, settings);
    if (saved) saved->write(io::format_npz(named_as_asked(diagnosis.reference_outputs, loaded)));
    add_context(options, settings.policy, loaded, diagnosis.result);
    target.narrowest = diagnosis.result.target.narrowest;
    target.accumulator = diagnosis.result.target.accumulator;
    return std::move(diagnosis.result);
  } catch (const OpError& error) {
    const std::string generated = describe(loaded.generated);
    throw InputError("{}: {}{}", options.graph.model, error.what(),
                     generated.empty() ? "" : ". " + generated);
  }
}

// A run that cannot start or go on still gets its reports.
Result examine_or_give_up(const RunOptions& options, const Console& console) {
  const Settings settings = settings_of(options);
  TargetReport target{.kind = options.target == "cuda" ? "cuda" : "emulated",
                      .precision = settings.policy.precision,
                      .policy = std::string(name_of(settings.policy.scheme)),
                      .repeats = settings.repeats};
  Result result;
  try {
    result = examine(options, settings, console, target);
  } catch (const InputError&) {
    throw;
  } catch (const Error& obstacle) {
    result.obstacle = obstacle.what();
  } catch (const std::bad_alloc&) {
    result.obstacle = "the machine ran out of memory";
  }
  result.model = options.graph.model;
  result.target = target;
  return result;
}

}  // namespace

ExitCode run_command(const RunOptions& options, const Console& console) {
  for (const std::string& report : {options.json, options.save_outputs})
    protect_sources(report, sources_of(options.graph));
  const ReportSink sink(console, options.json);
  const Result result = examine_or_give_up(options, console);
  sink.write(result);
  return std::array{success, diverged, incomplete}.at(static_cast<size_t>(result.verdict));
}

}  // namespace opdiff::cli
