#include "cli/app.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "cli/doctor.h"
#include "cli/run.h"
#include "core/error.h"
#include "core/text.h"
#include "gpu/emulated/tensor_core.h"

namespace opdiff::cli {
namespace {

constexpr const char* run_footer = R"(Examples:
  opdiff run model.onnx --inputs inputs.npz --precision fp16
      Would this FP32 model survive FP16?
  opdiff run half.onnx --inputs input_ids=ids.npy --inputs attention_mask=mask.npy
      Judge a converted model in the types that it declares.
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

  void one_of(const char* name, std::string& value, const char* help,
              const std::vector<std::string>& words) const {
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

void add_run_options(CLI::App& run, RunOptions& options) {
  run.add_option("MODEL", options.model, "An ONNX file")->required()->option_text(" ");

  Group group{&run, "Data (all but --seed may be repeated)"};
  group.add("--inputs", options.inputs, "[NAME=]FILE",
            "A .npz of named tensors, or a .npy. NAME may be an inner tensor");
  group.add("--outputs", options.outputs, "NAME",
            "Judge this tensor instead of the graph's outputs");
  group.add("--shape", options.shapes, "NAME=1x3x224x224", "The shape of a generated input");
  group.add("--dim", options.dimensions, "SYMBOL=N", "The size of a symbolic dimension");
  group.add("--range", options.ranges, "NAME=LO:HI", "The values of a generated input");
  group.add("--seed", options.seed, "N", "For generated inputs (default 0)");

  group.heading = "Target";
  group.one_of("--precision", options.precision, "Default graph: the types that the file declares",
               {"graph", "fp32", "tf32", "fp16", "bf16"});
  group.one_of("--policy", options.policy, "Which ops get that precision", {"all"});
  group.add("--keep-fp32", options.keep_fp32, "GLOB|type:OP",
            "Keep ops in FP32, by name, module or type; may be repeated");
  group.one_of("--accumulate", options.accumulate,
               "The accumulator of FP16 products and sums (default fp32)", {"fp32", "fp16"});
  group.one_of("--target", options.target,
               "Default auto: CUDA where there is a GPU, else its emulation",
               {"auto", "cuda", "emulated"});
  std::vector<std::string> cores(tensor_cores.size());
  std::ranges::transform(tensor_cores, cores.begin(), &TensorCore::name);
  group.one_of("--gpu-model", options.gpu_model, "Emulate this GPU's tensor cores", cores);
  group.add("--repeat", options.repeat, "N", "Run each op N times, to find results that vary");
  group.add("--max-iterations", options.max_iterations, "N", "For one loop (default 100000)");
  group.add("--tolerance", options.tolerance, "X",
            "Allowed drift (default 1e-3; TF32 and FP16 2e-2; BF16 1e-1)");

  group.heading = "Reports";
  group.add("--json", options.json, "FILE", "Write the full report; - is standard output");
  group.add("--save-outputs", options.save_outputs, "FILE.npz", "Write the reference's outputs");

  add_hardware_options(run, options.hardware);
}

int fail(const Console& console, std::string_view message, ExitCode code) {
  *console.error.text << "error: " << printable(message) << '\n';
  return code;
}

int dispatch(const std::vector<std::string>& arguments, const Console& console) {
  CLI::App app("Finds the first op of a neural network that goes wrong in low precision.",
               "opdiff");
  app.set_version_flag("--version", "opdiff " OPDIFF_VERSION);
  app.footer(
      "Example:\n  opdiff run model.onnx --inputs inputs.npz --precision fp16\n\n"
      "`opdiff run --help` lists the flags.");
  RunOptions options{.arguments = arguments};
  CLI::App& run = *app.add_subcommand(
      "run", "Run every op on an FP64 reference and on the target; name the first that diverges");
  run.footer(run_footer);
  add_run_options(run, options);
  DoctorOptions doctor_options;
  CLI::App& doctor = *app.add_subcommand(
      "doctor", "Describe the machine, and test its GPU and BLAS on shapes known to break them");
  doctor.footer(
      "Exit codes: 0 sound, 1 wrong results, 2 bad usage, 3 the GPU fails, or the one asked for is "
      "missing.");
  Group{&doctor, "Reports"}.add("--json", doctor_options.json, "FILE",
                                "Write the report; - is standard output");
  add_hardware_options(doctor, doctor_options.hardware);
  app.require_subcommand(0, 1);
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request, *console.out.text, *console.error.text);
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> begun = app.get_subcommands();
    throw InputError("{}; see `opdiff {}--help`", error.what(),
                     begun.empty() ? "" : begun[0]->get_name() + ' ');
  }
  if (run.parsed()) return run_command(options, console);
  if (doctor.parsed()) return doctor_command(doctor_options, console);
  *console.error.text << app.help();
  return bad_input;
}

}  // namespace

int run_app(const std::vector<std::string>& arguments, const Console& console) {
  try {
    const int code = dispatch(arguments, console);
    if (!console.out.text->flush()) throw InputError("cannot write to standard output");
    return code;
  } catch (const Error& error) {
    return fail(console, error.what(), bad_input);
  } catch (const std::exception& error) {
    return fail(console, fmt::format("opdiff itself has failed: {}", error.what()), incomplete);
  }
}

}  // namespace opdiff::cli
