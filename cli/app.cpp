#include "cli/app.h"

#include <CLI/CLI.hpp>

#include "cli/run.h"
#include "core/error.h"
#include "core/text.h"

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

void add_run_options(CLI::App& run, RunOptions& options) {
  std::string group;
  const auto add = [&](const char* name, auto& value, const char* form, const char* help) {
    return run.add_option(name, value, help)
        ->option_text(form)
        ->group(group)
        ->allow_extra_args(false);
  };
  const auto one_of = [&](const char* name, std::string& value, const char* help,
                          const std::vector<std::string>& words) {
    const std::string form = CLI::detail::join(words, "|");
    add(name, value, form.c_str(), help)
        ->transform(CLI::IsMember(words, CLI::ignore_case))
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  };
  run.add_option("MODEL", options.model, "An ONNX file")->required()->option_text(" ");

  group = "Data (all but --seed may be repeated)";
  add("--inputs", options.inputs, "[NAME=]FILE",
      "A .npz of named tensors, or a .npy. NAME may be an inner tensor");
  add("--outputs", options.outputs, "NAME", "Judge this tensor instead of the graph's outputs");
  add("--shape", options.shapes, "NAME=1x3x224x224", "The shape of a generated input");
  add("--dim", options.dimensions, "SYMBOL=N", "The size of a symbolic dimension");
  add("--range", options.ranges, "NAME=LO:HI", "The values of a generated input");
  add("--seed", options.seed, "N", "For generated inputs (default 0)");

  group = "Target";
  one_of("--precision", options.precision, "Default graph: the types that the file declares",
         {"graph", "fp32", "tf32", "fp16", "bf16"});
  one_of("--policy", options.policy, "Which ops get that precision", {"all"});
  add("--keep-fp32", options.keep_fp32, "GLOB|type:OP",
      "Keep ops in FP32, by name, module or type; may be repeated");
  one_of("--accumulate", options.accumulate,
         "The accumulator of FP16 products and sums (default fp32)", {"fp32", "fp16"});
  one_of("--target", options.target,
         "Default auto: the CPU emulation, as there is no CUDA target yet",
         {"auto", "cuda", "emulated"});
  add("--tolerance", options.tolerance, "X",
      "Allowed drift (default 1e-3; TF32 and FP16 2e-2; BF16 1e-1)");

  group = "Reports";
  add("--json", options.json, "FILE", "Write the full report; - is standard output");
  add("--save-outputs", options.save_outputs, "FILE.npz", "Write the reference's outputs");

  group = "Limits";
  add("--threads", options.threads, "N", "Default: the machine's cores");
  add("--max-memory", options.max_memory, "SIZE",
      "For tensors, as in 8G or 512M (default: the machine's)");
  add("--max-iterations", options.max_iterations, "N", "For one loop (default 100000)");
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
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request, *console.out.text, *console.error.text);
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see `opdiff {}--help`", error.what(), run.parsed() ? "run " : "");
  }
  if (run.parsed()) return run_command(options, console);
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
