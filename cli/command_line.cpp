#include "cli/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "core/error.h"
#include "core/nearest.h"

namespace opdiff::cli {
namespace {

constexpr const char* run_footer = R"(Examples:
  opdiff run model.onnx --inputs inputs.npz --precision fp16
      Would this FP32 model survive FP16?
  opdiff run half.onnx --inputs input_ids=ids.npy --inputs attention_mask=mask.npy
      Judge a converted model in the types that it declares.
  opdiff run half.onnx --inputs inputs.npz --reference original.onnx
      Check what a converter did.
  opdiff run graph.pb --checkpoint model.ckpt --inputs batch.npz --policy tf-amp
      Would this training step survive automatic mixed precision?
  opdiff run model.onnx --inputs inputs.npz --recorded dump.npz --trace bug.h5
      Judge your own runtime's kernels, and pack the case into one file.
  opdiff run model.onnx --precision bf16 --dim batch=2 --dim sequence=512
      Use generated inputs.
  opdiff run model.onnx --inputs inputs.npz --precision fp16 --keep-fp32 '*norm*' --json -
      Keep some ops in FP32, and write JSON to standard output.

Exit codes: 0 agrees, 1 diverged, 2 bad usage or input, 3 incomplete.)";

// Adds flags under a heading.
struct Group {
  CLI::App* command;
  std::string heading;

  template <class Value>
  CLI::Option* add(const char* name, Value& value, const std::string& form,
                   const char* help) const {
    return command->add_option(name, value, help)
        ->option_text(form)
        ->group(heading)
        ->allow_extra_args(false);
  }

  void one_of(const char* name, std::string& value, const char* help) const {
    const std::vector<std::string> words = choices_of(name);
    add(name, value, fmt::format("{}", fmt::join(words, "|")), help)
        ->transform(CLI::IsMember(words, CLI::ignore_case))
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }
};

void add_hardware_options(CLI::App& command, HardwareOptions& options) {
  const Group group{&command, "Hardware"};
  group.add("--device", options.device, "N", "The GPU to use (default 0)");
  group.add("--threads", options.threads, "N", "Default: the machine's cores");
  group.add("--max-memory", options.max_memory, "SIZE",
            "For tensors on the CPU, as in 8G or 512M (default: the machine's)");
}

// Gives the group, for a command's further flags.
Group add_graph_options(CLI::App& command, GraphOptions& options) {
  command
      .add_option("MODEL", options.model,
                  "ONNX; a TensorFlow GraphDef, MetaGraph or SavedModel; or a trace")
      ->required()
      ->option_text(" ");
  const Group group{&command, "Data"};
  group.add("--checkpoint", options.checkpoint, "PREFIX",
            "The values of a TensorFlow graph's variables");
  group.add(
      "--inputs", options.inputs, "[NAME=]PATH",
      "Named tensors, or one; NAME may be an inner tensor. Repeat it for more inputs or samples");
  group.add("--outputs", options.outputs, "NAME",
            "Use this tensor instead of the graph's outputs. Repeatable");
  return group;
}

Group add_plan_options(CLI::App& command, PlanOptions& options) {
  const Group group{&command, "Target"};
  group.one_of("--precision", options.precision, "Default graph: the types that the file declares");
  group.one_of("--policy", options.policy,
               "Which ops get that precision (default all; the others imply fp16)");
  group.add("--keep-fp32", options.keep_fp32, "GLOB|type:OP",
            "Keep ops in FP32, by name, module or type. Repeatable");
  return group;
}

void add_json_option(CLI::App& command, std::string& path) {
  Group{&command, "Reports"}.add("--json", path, "FILE",
                                 "Write the full report; - is standard output");
}

void add_report_options(CLI::App& command, ReportOptions& options) {
  add_json_option(command, options.json);
  const Group group{&command, "Reports"};
  group.add("--html", options.html, "FILE", "Write one page with plots, which opens offline");
  group.add("--junit", options.junit, "FILE", "Write JUnit XML, for CI");
  group.add("--markdown", options.markdown, "FILE", "Write a short summary, for a pull request");
}

void add_run_options(CLI::App& run, RunOptions& options) {
  Group group = add_graph_options(run, options.graph);
  group.add("--reference", options.reference, "MODEL",
            "The original, which the reference runs instead");
  group.add("--output-mask", options.output_masks, "OUTPUT=INPUT",
            "Count an output only where that input is not zero. Repeatable");
  group.add("--shape", options.shapes, "NAME=1x3x224x224",
            "The shape of a generated input, or of a raw file");
  group.add("--dim", options.dimensions, "SYMBOL=N", "The size of a symbolic dimension");
  group.add("--range", options.ranges, "NAME=LO:HI", "The values of a generated input");
  group.add("--seed", options.seed, "N", "For generated inputs and random ops (default 0)");
  group.add("--loss-scale", options.loss_scale, "N", "Multiply the seed of the backward pass by N")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  group.add("--gradient-seed", options.gradient_seeds, "NAME",
            "The tensor that starts the backward pass (default: TensorFlow's own)");

  group = add_plan_options(run, options.plan);
  group.one_of("--accumulate", options.plan.accumulate,
               "The accumulator of FP16 products and sums (default fp32)");
  group.one_of("--target", options.target,
               "Default auto: CUDA where there is a GPU, else its emulation");
  group.add("--recorded", options.recorded, "[NAME=]PATH",
            "Judge the tensors that your own runtime dumped. Repeatable");
  group.one_of("--gpu-model", options.gpu_model, "Emulate this GPU's tensor cores");
  group.add("--repeat", options.repeat, "N", "Run each op N times, to find results that vary");
  group.add("--max-iterations", options.max_iterations, "N", "For one loop (default 100000)");
  group.add("--tolerance", options.tolerance, "X",
            "Allowed drift (default 1e-3; TF32 and FP16 2e-2; BF16 1e-1)");

  group.heading = "Reports";
  add_report_options(run, options.reports);
  group.add("--save-outputs", options.save_outputs, "FILE.npz", "Write the reference's outputs");

  group.add("--trace", options.trace, "FILE.h5",
            "Write the graph, the inputs, all statistics and some tensors");
  group.add("--trace-tensors", options.trace_tensors, "culprit|all|none|GLOB",
            "The tensors in the trace (default culprit). Repeatable");

  group.heading = "Under gdb";
  run.add_flag("--break", options.break_at_culprit, "Stop at the culprit, with its tensors")
      ->group(group.heading);
  group.add("--break-at", options.break_at, "GLOB|type:OP",
            "Stop at these ops as they run. Repeatable");

  add_hardware_options(run, options.hardware);
}

CLI::App& add_run_command(CLI::App& app, RunOptions& options) {
  CLI::App& command = *app.add_subcommand(
      "run", "Run every op on an FP64 reference and on the target; name the first that diverges");
  command.footer(run_footer);
  add_run_options(command, options);
  return command;
}

CLI::App& add_fix_command(CLI::App& app, FixOptions& options) {
  CLI::App& command = *app.add_subcommand(
      "fix", "Write a mixed-precision model that agrees, with few ops left in FP32");
  command.footer(
      "Example:\n  opdiff fix model.onnx --inputs samples/ -o fixed.onnx\n\n"
      "The precision is fp16 unless bf16 is given.\n"
      "Exit codes: 0 written, 1 no cure, 2 bad usage or input, 3 incomplete.");
  const Group group{&command, "The fixed model"};
  group.add("-o,--output", options.output, "FILE", "ONNX, or a GraphDef for TensorFlow")
      ->required();
  group.add("--headroom", options.headroom, "X",
            "Values may grow this many times on other inputs (default 4)");
  add_run_options(command, options.run);
  return command;
}

CLI::App& add_reduce_command(CLI::App& app, ReduceOptions& options) {
  CLI::App& command = *app.add_subcommand(
      "reduce", "Write the smallest graph and data that fail for the same cause");
  command.footer(
      "Example:\n  opdiff reduce model.onnx --inputs inputs.npz --precision fp16 -o repro "
      "--anonymize\n\n"
      "Exit codes: 0 written, 2 bad usage or input, or nothing fails, 3 incomplete.");
  const Group group{&command, "The reproducer"};
  group.add("-o,--output", options.output, "DIR", "A new or empty folder")->required();
  command.add_flag("--anonymize", options.anonymize, "Strip names, doc strings and metadata")
      ->group(group.heading);
  add_run_options(command, options.run);
  return command;
}

CLI::App& add_inspect_command(CLI::App& app, InspectOptions& options) {
  CLI::App& command = *app.add_subcommand(
      "inspect",
      "Without running: inputs, outputs, unsupported or malformed nodes, what a policy converts");
  command.footer("Example:\n  opdiff inspect graph.pb --policy tf-amp --why 'style1/*'");
  add_graph_options(command, options.graph);
  add_plan_options(command, options.plan)
      .add("--why", options.why, "GLOB|type:OP",
           "Tell why these ops are or are not converted. Repeatable");
  add_json_option(command, options.json);
  return command;
}

CLI::App& add_diff_command(CLI::App& app, DiffOptions& options) {
  CLI::App& command = *app.add_subcommand(
      "diff", "Compare two graphs by structure, or two traces or recordings by value");
  command.footer("Exit codes: 0 the same, 1 different, 2 bad usage or input.");
  command.add_option("A", options.first, "The older one")->required()->option_text(" ");
  command.add_option("B", options.second, "The newer one")->required()->option_text(" ");
  const Group group{&command, "Values"};
  group.add("--tolerance", options.tolerance, "X", "Allowed drift (default: none at all)");
  group.add("--model", options.model, "MODEL", "The graph, for the order of recorded tensors");
  add_json_option(command, options.json);
  return command;
}

CLI::App& add_report_command(CLI::App& app, SavedOptions& options) {
  CLI::App& command =
      *app.add_subcommand("report", "Render the reports of a run again, without running it");
  command.footer(
      "Example:\n  opdiff report run.json --html run.html\n\n"
      "Exit codes: 0 whatever the run's verdict was, 2 bad usage or input.");
  command
      .add_option("SAVED", options.saved,
                  "What --json or --trace wrote. Several merge, as samples of one run")
      ->required()
      ->option_text(" ");
  add_report_options(command, options.reports);
  return command;
}

CLI::App& add_doctor_command(CLI::App& app, DoctorOptions& options) {
  CLI::App& command = *app.add_subcommand(
      "doctor", "Describe the machine, and test its GPU and BLAS on shapes known to break them");
  command.footer(
      "Exit codes: 0 sound, 1 wrong results, 2 bad usage, 3 the GPU fails, or the one asked for is "
      "missing.");
  add_json_option(command, options.json);
  add_hardware_options(command, options.hardware);
  return command;
}

// For the first word that it did not take.
std::string nearest_words(const CLI::App& command) {
  const std::vector<std::string> strays = command.remaining();
  if (strays.empty()) return {};
  std::vector<std::string> known;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  for (const CLI::App* inner : command.get_subcommands({})) known.push_back(inner->get_name());
  return did_you_mean(strays[0].substr(0, strays[0].find('=')), known);
}

}  // namespace

Command parse_command_line(const std::vector<std::string>& arguments, const Console& console) {
  CLI::App app("Finds the first op of a neural network that goes wrong in low precision.",
               "opdiff");
  app.set_version_flag("--version", "opdiff " OPDIFF_VERSION);
  app.footer(
      "Example:\n  opdiff run model.onnx --inputs inputs.npz --precision fp16\n\n"
      "`opdiff run --help` lists the flags.");
  RunOptions run_options{.arguments = arguments};
  const CLI::App& run = add_run_command(app, run_options);
  FixOptions fix_options{{.arguments = arguments}};
  const CLI::App& fix = add_fix_command(app, fix_options);
  ReduceOptions reduce_options{{.arguments = arguments}};
  const CLI::App& reduce = add_reduce_command(app, reduce_options);
  InspectOptions inspect_options;
  const CLI::App& inspect = add_inspect_command(app, inspect_options);
  DiffOptions diff_options;
  const CLI::App& diff = add_diff_command(app, diff_options);
  SavedOptions saved_options;
  const CLI::App& report = add_report_command(app, saved_options);
  DoctorOptions doctor_options;
  const CLI::App& doctor = add_doctor_command(app, doctor_options);
  app.require_subcommand(0, 1);
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    app.exit(request, *console.out.text, *console.error.text);
    return success;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> begun = app.get_subcommands();
    throw InputError("{}; see `opdiff {}--help`.{}", error.what(),
                     begun.empty() ? "" : begun[0]->get_name() + ' ',
                     nearest_words(begun.empty() ? app : *begun[0]));
  }
  if (run.parsed()) return run_options;
  if (fix.parsed()) return fix_options;
  if (reduce.parsed()) return reduce_options;
  if (inspect.parsed()) return inspect_options;
  if (diff.parsed()) return diff_options;
  if (report.parsed()) return saved_options;
  if (doctor.parsed()) return doctor_options;
  *console.error.text << app.help();
  return bad_input;
}

}  // namespace opdiff::cli
