#include "cli/run.h"

#include <algorithm>
#include <filesystem>

#include "cli/context.h"
#include "cli/flag_values.h"
#include "cli/hardware.h"
#include "cli/progress_bar.h"
#include "cli/report_sink.h"
#include "io/npz.h"
#include "onnx/import.h"
#include "verdict/diagnose.h"

namespace opdiff::cli {
namespace {

std::optional<Format> format_named(std::string_view name) {
  for (const Format format : {Format::bf16, Format::fp16, Format::tf32, Format::fp32}) {
    if (name_of(format) == name) return format;
  }
  return std::nullopt;
}

Settings settings_of(const RunOptions& options) {
  Settings settings{{format_named(options.precision),
                     format_named(options.accumulate).value_or(Format::fp32), options.keep_fp32}};
  settings.repeats = parse_count("--repeat", options.repeat, 1);
  if (!options.tolerance.empty()) settings.tolerance = parse_tolerance(options.tolerance);
  if (!options.max_iterations.empty()) {
    settings.most_iterations = parse_count("--max-iterations", options.max_iterations, 1);
  }
  return settings;
}

void protect_sources(const std::string& report, const RunOptions& options) {
  std::vector<std::string> sources{options.model};
  for (const std::string& input : options.inputs) {
    sources.insert(sources.end(), {input, input.substr(input.find('=') + 1)});
  }
  for (const std::string& source : sources) {
    std::error_code ignored;
    if (std::filesystem::equivalent(report, source, ignored)) {
      throw InputError("writing {} would destroy a file that this run reads", report);
    }
  }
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
                     options.precision);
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

// The names asked for may differ from the graph's by ":0".
NamedArrays named_as_asked(NamedArrays outputs, const RunOptions& options, const Graph& graph) {
  for (NamedArray& output : outputs) {
    for (const std::string& asked : options.outputs) {
      const bool is_alias = asked == output.name + ":0" || asked + ":0" == output.name;
      if (is_alias && !graph.find(asked)) output.name = asked;
    }
  }
  return outputs;
}

Result examine(const RunOptions& options, Settings settings, const Console& console,
               TargetReport& target) {
  Hardware hardware(options.hardware);
  std::optional<io::OutputFile> saved;
  if (!options.save_outputs.empty()) saved.emplace(options.save_outputs);
  const Graph graph = onnx::import_model(options.model);
  const Loaded loaded = load_program(graph, options, hardware.most_bytes);
  const Backends backends = choose_backends(options, hardware, target);
  ProgressBar bar(console.error);
  settings.progress = std::bind_front(&ProgressBar::show, &bar);
  try {
    Diagnosis diagnosis = diagnose(loaded.program, backends, settings);
    if (saved)
      saved->write(io::format_npz(named_as_asked(diagnosis.reference_outputs, options, graph)));
    add_context(options, loaded, diagnosis.result);
    target.narrowest = diagnosis.result.target.narrowest;
    target.accumulator = diagnosis.result.target.accumulator;
    return std::move(diagnosis.result);
  } catch (const OpError& error) {
    const std::string generated = describe(loaded.generated);
    throw InputError("{}: {}{}", options.model, error.what(),
                     generated.empty() ? "" : ". " + generated);
  }
}

// A run that cannot start or go on still gets its reports.
Result examine_or_give_up(const RunOptions& options, const Console& console) {
  const Settings settings = settings_of(options);
  TargetReport target{.kind = options.target == "cuda" ? "cuda" : "emulated",
                      .precision = settings.policy.precision,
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
  result.model = options.model;
  result.target = target;
  return result;
}

}  // namespace

ExitCode run_command(const RunOptions& options, const Console& console) {
  protect_sources(options.json, options);
  protect_sources(options.save_outputs, options);
  const ReportSink sink(console, options.json);
  const Result result = examine_or_give_up(options, console);
  sink.write(result);
  return std::array{success, diverged, incomplete}.at(static_cast<size_t>(result.verdict));
}

}  // namespace opdiff::cli
