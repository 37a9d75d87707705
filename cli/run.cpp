#include "cli/run.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "cli/flag_values.h"
#include "cli/load.h"
#include "cli/progress_bar.h"
#include "gpu/emulated/emulated_backend.h"
#include "io/npz.h"
#include "io/output_file.h"
#include "onnx/import.h"
#include "reference/reference_backend.h"
#include "reports/json.h"
#include "reports/text.h"
#include "verdict/diagnose.h"

namespace opdiff::cli {
namespace {

constexpr int64_t most_threads = 1024;

std::optional<Format> format_named(std::string_view name) {
  for (const Format format : {Format::bf16, Format::fp16, Format::tf32, Format::fp32}) {
    if (name_of(format) == name) return format;
  }
  return std::nullopt;
}

Settings settings_of(const RunOptions& options) {
  Settings settings{{format_named(options.precision),
                     format_named(options.accumulate).value_or(Format::fp32), options.keep_fp32}};
  if (!options.tolerance.empty()) settings.tolerance = parse_tolerance(options.tolerance);
  if (!options.max_iterations.empty()) {
    settings.most_iterations = parse_count("--max-iterations", options.max_iterations, 1);
  }
  return settings;
}

std::optional<io::OutputFile> open_report(const std::string& path, const RunOptions& options) {
  if (path.empty()) return std::nullopt;
  std::vector<std::string> sources{options.model};
  for (const std::string& input : options.inputs) {
    sources.insert(sources.end(), {input, input.substr(input.find('=') + 1)});
  }
  for (const std::string& source : sources) {
    std::error_code ignored;
    if (std::filesystem::equivalent(path, source, ignored)) {
      throw InputError("writing {} would destroy a file that this run reads", path);
    }
  }
  return io::OutputFile(path);
}

// This run's arguments with the cure's flags, less those that it replaces or that write files.
std::vector<std::string> command_with(const std::vector<std::string>& arguments,
                                      const std::vector<std::string>& flags) {
  std::set<std::string> dropped{"--json", "--save-outputs", flags.front()};
  dropped.erase("--keep-fp32");
  std::vector<std::string> command;
  for (size_t index = 0; index < arguments.size(); ++index) {
    const std::string& word = arguments[index];
    if (!dropped.contains(word.substr(0, word.find('=')))) command.push_back(word);
    if (dropped.contains(word)) ++index;
  }
  command.insert(std::ranges::find(command, "--"), flags.begin(), flags.end());
  return command;
}

void add_context(const RunOptions& options, const Graph& graph, const Loaded& loaded,
                 Result& result) {
  std::vector<std::string>& notes = result.notes;
  notes.insert(notes.end(), graph.notes.begin(), graph.notes.end());
  notes.insert(notes.end(), loaded.notes.begin(), loaded.notes.end());
  if (!loaded.generated.inputs.empty()) {
    notes.push_back(describe(loaded.generated) +
                    " Random data can hide or invent an overflow; --inputs takes real data.");
  }
  if (result.cure && !result.cure->flags.empty()) {
    result.cure->command = command_with(options.arguments, result.cure->flags);
  }
  const bool halved = options.precision == "fp16" || options.precision == "bf16";
  if (halved && result.culprit && result.culprit->cause != Cause::invalid) {
    notes.emplace_back(
        "Policy all converts every op, as a converter would. That is harsher than PyTorch's "
        ".half(), whose code casts to FP32 in places that an FP32 export forgets. To judge that, "
        "export the half model and run it without --precision.");
  }
}

Result examine(const RunOptions& options, Settings settings, const Console& console) {
  const int64_t most_bytes =
      options.max_memory.empty() ? host::machine_memory() : parse_memory(options.max_memory);
  ThreadPool threads(options.threads.empty() ? host::machine_threads()
                                             : static_cast<int>(parse_count(
                                                   "--threads", options.threads, 1, most_threads)));
  const std::optional<io::OutputFile> saved = open_report(options.save_outputs, options);
  const Graph graph = onnx::import_model(options.model);
  const Loaded loaded = load_program(graph, options, most_bytes);
  if (options.target == "cuda") {
    throw UnsupportedError("this build has no CUDA target; --target emulated runs on the CPU");
  }

  host::MemoryPool memory(most_bytes);
  ReferenceBackend reference(threads, memory);
  EmulatedBackend target(threads, memory);
  ProgressBar bar(console.error);
  settings.progress = std::bind_front(&ProgressBar::show, &bar);
  try {
    Diagnosis diagnosis = diagnose(loaded.program, {&reference, &target, &threads}, settings);
    if (saved) {
      // They go by the names asked for, which may differ from the graph's by ":0".
      for (NamedArray& output : diagnosis.reference_outputs) {
        for (const std::string& asked : options.outputs) {
          if (!graph.find(asked) && (asked == output.name + ":0" || asked + ":0" == output.name))
            output.name = asked;
        }
      }
      saved->write(io::format_npz(diagnosis.reference_outputs));
    }
    add_context(options, graph, loaded, diagnosis.result);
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
  Result result;
  try {
    result = examine(options, settings, console);
  } catch (const LimitError& limit) {
    result.obstacle = limit.what();
  } catch (const UnsupportedError& lacking) {
    result.obstacle = lacking.what();
  } catch (const std::bad_alloc&) {
    result.obstacle = "the machine ran out of memory";
  }
  result.model = options.model;
  result.target.kind = options.target == "cuda" ? "cuda" : "emulated";
  result.target.description = "CPU emulation";
  result.target.precision = settings.policy.precision;
  return result;
}

}  // namespace

ExitCode run_command(const RunOptions& options, const Console& console) {
  const bool json_on_out = options.json == "-";
  const std::optional<io::OutputFile> json = open_report(json_on_out ? "" : options.json, options);
  const Result result = examine_or_give_up(options, console);
  const Stream& text = json_on_out ? console.error : console.out;
  *text.text << reports::text_report(result, text.has_colour) << std::flush;
  if (json_on_out) *console.out.text << reports::json_report(result);
  if (json) json->write(reports::json_report(result));
  return std::array{success, diverged, incomplete}.at(static_cast<size_t>(result.verdict));
}

}  // namespace opdiff::cli
