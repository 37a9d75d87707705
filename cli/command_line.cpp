#include "cli/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include <fmt/ranges.h>
#include <map>
#include "cli/positionals.h"
#include "core/error.h"
#include "core/nearest.h"
#include "opdiff/session.h"

namespace opdiff::cli {
namespace {

constexpr const char* run_footer = R"(Examples:
  opdiff run model.onnx --inputs inputs.npz --precision fp16
      Would this FP32 model survive FP16?
  opdiff run half.onnx --inputs input_ids=ids.npy --inputs attention_mask=mask.npy
      Judge a converted model in the types that it declares.
  opdiff run half.onnx --inputs inputs.npz --reference original.onnx
      Check what a converter did.
  opdiff run model.onnx --inputs samples/ --precision int8
      Which layers lose the accuracy in INT8, and why?
  opdiff run graph.pb --checkpoint model.ckpt --inputs batch.npz --policy tf-amp
      Would this training step survive automatic mixed precision?
  opdiff run model.onnx --inputs inputs.npz --recorded dump.npz --trace bug.h5
      Judge your own runtime's kernels, and pack the case into one file.
  opdiff run model.onnx --precision bf16 --dim batch=2 --dim sequence=512
      Use generated inputs.
  opdiff run model.onnx --inputs inputs.npz --precision fp16 --keep-fp32 '*norm*' --json -
      Keep some ops in FP32, and write JSON to standard output.

Exit codes: 0 agrees, 1 diverged, 2 bad usage or input, 3 incomplete.)";

constexpr int any_number = 1 << 20;

// Adds flags under a heading.
struct Group {
  CLI::App* command;
  std::string heading;

  CLI::Option* add(const char* name, const std::string& form, const char* help) const {
    return command->add_option(name)->description(help)->option_text(form)->group(heading);
  }

  void repeatable(const char* name, const std::string& form, const char* help) const {
    add(name, form, help)->take_all();
  }

  void one_of(const char* name, const char* help) const {
    const std::vector<std::string> words = choices_of(name);
    add(name, fmt::format("{}", fmt::join(words, "|")), help)
        ->check(CLI::IsMember(words, CLI::ignore_case))
        ->take_all();
  }

  void flag(const char* name, const char* help) const {
    command->add_flag(name)->description(help)->group(heading);
  }

  void positional(const char* name, const char* help, int most = 1) const {
    command->add_option(name)
        ->description(help)
        ->required()
        ->option_text(" ")
        ->expected(1, most)
        ->allow_extra_args(most > 1);
  }
};

void add_memory_option(CLI::App& command) {
  Group{&command, "Hardware"}.add(
      "--max-memory", "SIZE", "For tensors on the CPU, as in 8G or 512M (default: the machine's)");
}

void add_hardware_options(CLI::App& command) {
  const Group group{&command, "Hardware"};
  group.add("--device", "N", "The GPU to use (default 0)");
  group.add("--threads", "N", "Default: the machine's cores");
  add_memory_option(command);
  group.flag("-v,--verbose", "Show each stage, replay and trial with its time");
}

// Gives the group, for a command's further flags.
Group add_graph_options(CLI::App& command) {
  const Group group{&command, "Data"};
  group.positional("MODEL", "ONNX; a TensorFlow GraphDef, MetaGraph or SavedModel; or a trace",
                   any_number);
  group.add("--checkpoint", "PREFIX", "The values of a TensorFlow graph's variables");
  group.repeatable("--inputs", "[NAME=]PATH",
                   "Named tensors, or one; NAME may be an inner tensor. Give several for more "
                   "inputs or samples");
  group.repeatable("--outputs", "NAME",
                   "Use this tensor instead of the graph's outputs. Repeatable");
  return group;
}

Group add_plan_options(CLI::App& command) {
  const Group group{&command, "Target"};
  group.one_of("--precision",
               "Default graph: the types that the file declares. Those from fp8 on are recipes, "
               "which quantise the products with weights");
  group.repeatable("--recipe", "SETTING",
                   "Vary the recipe, as with group=32, element=e5m2 or weights-only. Repeatable");
  group.one_of("--policy", "Which ops get that precision (default all; the others imply fp16)");
  group.repeatable("--keep-fp32", "GLOB|type:OP",
                   "Keep ops in FP32, by name, module or type. Repeatable");
  return group;
}

void add_json_option(CLI::App& command) {
  Group{&command, "Reports"}.add("--json", "FILE", "Write the full report; - is standard output");
}

void add_report_options(CLI::App& command) {
  add_json_option(command);
  const Group group{&command, "Reports"};
  group.add("--html", "FILE", "Write one page with plots, which opens offline");
  group.add("--junit", "FILE", "Write JUnit XML, for CI");
  group.add("--markdown", "FILE", "Write a short summary, for a pull request");
  group.add("--sarif", "FILE", "Write SARIF, which puts the culprit on its line of a pull request");
  group.add("--baseline", "REPORT",
            "Exit with 1 only for what is new or worse than in this JSON or trace");
  group.flag("--no-source", "Leave out the text of the program's lines");
}

void add_run_options(CLI::App& run) {
  Group group = add_graph_options(run);
  group.add("--reference", "MODEL", "The original, which the reference runs instead");
  group.repeatable("--output-mask", "OUTPUT=INPUT",
                   "Count an output only where that input is not zero. Repeatable");
  group.repeatable("--shape", "NAME=1x3x224x224",
                   "The shape of a generated input, or of a raw file");
  group.repeatable("--dim", "SYMBOL=N", "The size of a symbolic dimension");
  group.repeatable("--range", "NAME=LO:HI", "The values of a generated input");
  group.add("--seed", "N", "For generated inputs and random ops (default 0)");
  group.add("--loss-scale", "N", "Multiply the seed of the backward pass by N")->take_all();
  group.repeatable("--gradient-seed", "NAME",
                   "The tensor that starts the backward pass (default: TensorFlow's own)");

  group = add_plan_options(run);
  group.repeatable("--calibration", "[NAME=]PATH",
                   "Samples that fix a recipe's scales. Repeatable");
  group.one_of("--ranking", "How quantised ops are ranked (default quick; each tries all alone)");
  group.one_of("--accumulate", "The accumulator of FP16 products and sums (default fp32)");
  group.one_of("--target", "Default auto: CUDA where there is a GPU, else its emulation");
  group.repeatable("--recorded", "[NAME=]PATH",
                   "Judge the tensors that your own runtime dumped. Repeatable");
  group.one_of("--gpu-model", "Emulate this GPU's tensor cores");
  group.one_of("--kernels", "Round inside an op where this runtime's 16-bit kernels do");
  group.one_of("--cublas", "Call cuBLAS as frameworks do (default), or with every sum in FP32");
  group.add("--repeat", "N", "Run each op N times, to find results that vary");
  group.add("--max-iterations", "N", "For one loop (default 100000)");
  group.add("--tolerance", "X",
            "Allowed drift (default 1e-3; TF32 and FP16 2e-2; BF16 1e-1; 8 bits 0.2; 4 bits 0.4)");
  group.repeatable("--logits", "GLOB",
                   "Give these outputs' top-1 agreement and KL (default: those named like logits)");
  group.add("--min-top1", "X", "The share of positions whose highest logit must stay the same");
  group.add("--max-kl", "X", "The most that the logits' mean KL divergence may be, in nats");

  group.heading = "Reports";
  add_report_options(run);
  group.add("--save-outputs", "FILE.npz", "Write the reference's outputs");

  group.add("--trace", "FILE.h5", "Write the graph, the inputs, all statistics and some tensors");
  group.repeatable("--trace-tensors", "culprit|all|none|GLOB",
                   "The tensors in the trace (default culprit). Repeatable");

  group.heading = "Under gdb";
  group.flag("--break", "Stop at the culprit, with its tensors");
  group.repeatable("--break-at", "GLOB|type:OP", "Stop at these ops as they run. Repeatable");

  add_hardware_options(run);
}

void add_run_command(CLI::App& app) {
  CLI::App& command = *app.add_subcommand(
      "run", "Run every op on an FP64 reference and on the target; name the first that diverges");
  command.footer(run_footer);
  add_run_options(command);
}

void add_fix_command(CLI::App& app) {
  CLI::App& command = *app.add_subcommand(
      "fix", "Write a mixed-precision model that agrees, with few ops left in FP32");
  command.footer(
      "Example:\n  opdiff fix model.onnx --inputs samples/ -o fixed.onnx\n\n"
      "The precision is fp16 unless bf16 or a recipe is given. With --reference, MODEL is "
      "a\nquantised file, which is written again with some ops left in float.\n"
      "Exit codes: 0 written, 1 no cure, 2 bad usage or input, 3 incomplete.");
  const Group group{&command, "The fixed model"};
  group.add("-o,--output", "FILE", "ONNX, or a GraphDef for TensorFlow")->required();
  group.add("--headroom", "X", "Values may grow this many times on other inputs (default 4)");
  add_run_options(command);
}

void add_reduce_command(CLI::App& app) {
  CLI::App& command = *app.add_subcommand(
      "reduce", "Write the smallest graph and data that fail for the same cause");
  command.footer(
      "Example:\n  opdiff reduce model.onnx --inputs inputs.npz --precision fp16 -o repro "
      "--anonymize\n\n"
      "Exit codes: 0 written, 2 bad usage or input, or nothing fails, 3 incomplete.");
  const Group group{&command, "The reproducer"};
  group.add("-o,--output", "DIR", "A new or empty folder")->required();
  group.flag("--anonymize", "Strip names, doc strings, metadata and source text");
  add_run_options(command);
}

void add_inspect_command(CLI::App& app) {
  CLI::App& command = *app.add_subcommand(
      "inspect",
      "Without running: inputs, outputs, unsupported or malformed nodes, what a policy converts");
  command.footer("Example:\n  opdiff inspect graph.pb --policy tf-amp --why 'style1/*'");
  add_graph_options(command);
  add_plan_options(command).repeatable("--why", "GLOB|type:OP",
                                       "Tell why these ops are or are not converted. Repeatable");
  add_memory_option(command);
  add_json_option(command);
}

void add_diff_command(CLI::App& app) {
  CLI::App& command = *app.add_subcommand(
      "diff", "Compare two graphs by structure, or two traces or recordings by value");
  command.footer("Exit codes: 0 the same, 1 different, 2 bad usage or input.");
  Group{&command}.positional("A", "The older one");
  Group{&command}.positional("B", "The newer one");
  const Group group{&command, "Values"};
  group.add("--tolerance", "X", "Allowed drift (default: none at all)");
  group.add("--model", "MODEL", "The graph, for the order of recorded tensors");
  add_memory_option(command);
  add_json_option(command);
}

void add_report_command(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("report", "Render the reports of a run again, without running it");
  command.footer(
      "Example:\n  opdiff report run.json --html run.html\n\n"
      "Exit codes: 0 whatever the run's verdict was, 2 bad usage or input. With --baseline, "
      "those\nof `run`.");
  Group{&command}.positional(
      "SAVED", "What --json or --trace wrote. Several merge, as samples of one run", any_number);
  add_report_options(command);
}

void add_doctor_command(CLI::App& app) {
  CLI::App& command = *app.add_subcommand(
      "doctor", "Describe the machine, and test its GPU and BLAS on shapes known to break them");
  command.footer(
      "Exit codes: 0 sound, 1 wrong results, 2 bad usage, 3 the GPU fails, or the one asked for is "
      "missing.");
  add_json_option(command);
  add_hardware_options(command);
}

// Only so that the help lists it. The Python package's command takes it before it gets here.
void add_watch_command(CLI::App& app) {
  app.add_subcommand("watch", "Name the step, op and line at which a running program goes wrong");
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

// In the order in which they were typed.
std::vector<Argument> arguments_of(const CLI::App& command) {
  std::vector<Argument> arguments;
  std::map<const CLI::Option*, size_t> taken;
  for (const CLI::Option* option : command.parse_order()) {
    if (option->get_expected_max() == 0) continue;
    const std::string flag = option->get_positional() ? "" : "--" + option->get_lnames().front();
    arguments.push_back({flag, option->results().at(taken[option]++)});
  }
  return arguments;
}

Command command_of(const CLI::App& parsed) {
  const auto has = [&](const char* flag) {
    const CLI::Option* option = parsed.get_option_no_throw(flag);
    return option != nullptr && option->count() > 0;
  };
  Command command{
      .name = parsed.get_name(), .anonymize = has("--anonymize"), .is_verbose = has("--verbose")};
  command.request.run.break_at_culprit = has("--break");
  command.request.run.shows_source = !has("--no-source");
  std::vector<Argument> arguments = arguments_of(parsed);
  const bool takes_model = has("MODEL");
  if (takes_model) sort_out_positionals(arguments);
  for (const auto& [flag, value] : arguments) {
    if (flag.empty() && !takes_model) {
      command.files.push_back(value);
    } else {
      apply_argument(command.request, {flag == "--model" ? "" : flag, value});
    }
  }
  return command;
}

}  // namespace

std::variant<ExitCode, Command> parse_command_line(const std::vector<std::string>& words,
                                                   const Console& console) {
  if (!words.empty() && words[0] == "watch") {
    throw InputError(
        "`watch` comes with the Python package: install it with `pip install '.[torch]'` in "
        "opdiff's source folder, and run `python -m opdiff watch SCRIPT`");
  }
  CLI::App app("Finds the first op of a neural network that goes wrong in low precision.",
               "opdiff");
  app.set_version_flag("--version", fmt::format("opdiff {}", version()));
  app.footer(
      "Example:\n  opdiff run model.onnx --inputs inputs.npz --precision fp16\n\n"
      "`opdiff run --help` lists the flags.");
  for (const auto add :
       {add_run_command, add_fix_command, add_reduce_command, add_inspect_command, add_diff_command,
        add_report_command, add_watch_command, add_doctor_command})
    add(app);
  app.require_subcommand(0, 1);
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    app.exit(request, *console.out.text, *console.error.text);
    return success;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> begun = app.get_subcommands();
    throw InputError("{}; see `opdiff {}--help`.{}", error.what(),
                     begun.empty() ? "" : begun[0]->get_name() + ' ',
                     nearest_words(begun.empty() ? app : *begun[0]));
  }
  if (!app.get_subcommands().empty()) return command_of(*app.get_subcommands().front());
  *console.error.text << app.help();
  return bad_input;
}

}  // namespace opdiff::cli
