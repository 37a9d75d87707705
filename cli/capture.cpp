#include "cli/capture.h"

#include <filesystem>

#include "reference/host/machine_info.h"
#include "tools/trace/reader.h"

namespace opdiff::cli {
namespace {

// The flags that bear on the verdict. No other is ever taken from a file.
std::map<std::string, std::string*> single_flags(RunOptions& options) {
  return {{"--precision", &options.plan.precision},
          {"--policy", &options.plan.policy},
          {"--accumulate", &options.plan.accumulate},
          {"--gpu-model", &options.gpu_model},
          {"--tolerance", &options.tolerance},
          {"--loss-scale", &options.loss_scale},
          {"--seed", &options.seed},
          {"--max-iterations", &options.max_iterations}};
}

std::map<std::string, std::vector<std::string>*> repeated_flags(RunOptions& options) {
  return {{"--outputs", &options.graph.outputs},
          {"--output-mask", &options.output_masks},
          {"--keep-fp32", &options.plan.keep_fp32},
          {"--gradient-seed", &options.gradient_seeds}};
}

RunOptions options_in(const trace::Capture& capture, const std::string& path) {
  RunOptions stored;
  const auto singles = single_flags(stored);
  const auto repeated = repeated_flags(stored);
  for (size_t at = 0; at < capture.arguments.size(); at += 2) {
    const std::string& flag = capture.arguments[at];
    if (at + 1 == capture.arguments.size() || (!singles.contains(flag) && !repeated.contains(flag)))
      throw InputError("{} has \"{}\" among its arguments, which a capture cannot hold", path,
                       flag);
    const std::string& value = capture.arguments[at + 1];
    if (!choices_of(flag).empty() && std::ranges::count(choices_of(flag), value) == 0)
      throw InputError("{} has the argument {} {}, which this opdiff does not know", path, flag,
                       value);
    if (singles.contains(flag)) *singles.at(flag) = value;
    if (repeated.contains(flag)) repeated.at(flag)->push_back(value);
  }
  return stored;
}

trace::CarriedModel to_carry(const Model& model) {
  const std::filesystem::path path(model.path);
  const std::string folder = path.has_parent_path() ? (path.parent_path() / "").string() : "";
  trace::CarriedModel carried{.path = path.filename(),
                              .checkpoint = model.checkpoint.empty() ? "" : "checkpoint/variables"};
  for (const auto& [name, bytes] : model.files.opened()) {
    std::string inside = name.starts_with(folder) ? name.substr(folder.size()) : name;
    if (name == model.path) {
      inside = carried.path;
    } else if (!model.checkpoint.empty() && name.starts_with(model.checkpoint)) {
      inside = carried.checkpoint + name.substr(model.checkpoint.size());
    }
    carried.files[inside] = bytes;
  }
  return carried;
}

}  // namespace

trace::Capture capture_of(const Model& model, const Model* original, RunOptions options,
                          const Policy& policy) {
  trace::Capture capture{.model = to_carry(model),
                         .environment = policy.lists.changes(),
                         .recorded = !options.recorded.empty()};
  if (original != nullptr) capture.original = to_carry(*original);
  for (const auto& [flag, value] : single_flags(options)) {
    if (!value->empty()) capture.arguments.insert(capture.arguments.end(), {flag, *value});
  }
  for (const auto& [flag, values] : repeated_flags(options)) {
    for (const std::string& value : *values)
      capture.arguments.insert(capture.arguments.end(), {flag, value});
  }
  return capture;
}

RunOptions with_stored_flags(RunOptions options) {
  const std::string path = options.graph.model;
  const auto reader = trace::Reader::open(path, host::machine_memory());
  if (!reader) return options;
  const trace::Capture capture = reader->capture();
  RunOptions stored = options_in(capture, path);
  const bool own_target = !options.target.empty() || !options.gpu_model.empty() ||
                          !options.hardware.device.empty() || !options.recorded.empty();
  if (own_target) stored.gpu_model.clear();
  if (options.graph.inputs.empty() && reader->samples() > 0) {
    options.graph.inputs = {path};
    if (capture.recorded && !own_target) options.recorded = {path};
  }
  if (capture.original && options.reference.empty()) options.reference = path;
  // A cure adds to the ops that were kept.
  std::vector<std::string>& kept = options.plan.keep_fp32;
  kept.insert(kept.begin(), stored.plan.keep_fp32.begin(), stored.plan.keep_fp32.end());
  for (const auto& [flag, value] : single_flags(options)) {
    if (value->empty()) *value = *single_flags(stored).at(flag);
  }
  for (const auto& [flag, values] : repeated_flags(options)) {
    if (values->empty()) *values = *repeated_flags(stored).at(flag);
  }
  options.plan.environment = capture.environment;
  return options;
}

}  // namespace opdiff::cli
