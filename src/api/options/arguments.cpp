#include "api/options/arguments.h"

#include <fmt/format.h>

#include "core/text.h"
#include "reports/sentences/commands.h"

namespace opdiff::api {

Arguments verdict_arguments(const RunOptions& options) {
  Arguments all;
  const auto add = [&](const char* flag, const auto& value) {
    all.push_back({flag, fmt::format("{}", value)});
  };
  if (options.accumulator) add("--accumulate", name_of(*options.accumulator));
  if (!options.gpu_model.empty()) add("--gpu-model", options.gpu_model);
  if (options.kernels) add("--kernels", name_of(*options.kernels));
  if (options.loss_scale) add("--loss-scale", *options.loss_scale);
  if (options.most_iterations) add("--max-iterations", *options.most_iterations);
  if (options.policy) add("--policy", name_of(*options.policy));
  if (options.precision) add("--precision", name_of(*options.precision));
  if (options.seed) add("--seed", *options.seed);
  if (options.tolerance) add("--tolerance", *options.tolerance);
  if (options.min_top1) add("--min-top1", *options.min_top1);
  if (options.max_kl) add("--max-kl", *options.max_kl);
  for (const std::string& pattern : options.logits) add("--logits", pattern);
  for (const std::string& name : options.gradient_seeds) add("--gradient-seed", name);
  for (const std::string& pattern : options.keep_fp32) add("--keep-fp32", pattern);
  for (const std::string& setting : options.recipe) add("--recipe", setting);
  for (const auto& [output, mask] : options.output_masks)
    add("--output-mask", fmt::format("{}={}", output, mask));
  for (const std::string& name : options.outputs) add("--outputs", name);
  return all;
}

Arguments without(Arguments arguments, std::string_view flags) {
  std::erase_if(arguments,
                [&](const Argument& x) { return !x.flag.empty() && is_among(flags, x.flag); });
  return arguments;
}

Arguments with_change(Arguments arguments, const OptionChange& change) {
  if (arguments.empty()) return {};
  const std::vector<std::string> flags = reports::flags_for(change);
  if (!change.recipe.empty()) arguments = without(std::move(arguments), "--recipe");
  // Kept ops and a recipe's settings add to those that were given before.
  for (size_t at = 0; at < flags.size(); at += 2) {
    if (!is_among("--keep-fp32 --recipe", flags[at]))
      arguments = without(std::move(arguments), flags[at]);
  }
  for (size_t at = 0; at < flags.size(); at += 2) arguments.push_back({flags[at], flags[at + 1]});
  return arguments;
}

std::vector<std::string> run_command(const Arguments& arguments) {
  if (arguments.empty()) return {};
  std::vector<std::string> words{"run"};
  for (const auto& [flag, value] : arguments) {
    const bool looks_like_flag = value.starts_with('-');
    if (flag.empty()) {
      words.push_back(looks_like_flag ? "./" + value : value);
    } else if (looks_like_flag) {
      words.push_back(fmt::format("{}={}", flag, value));
    } else {
      words.insert(words.end(), {flag, value});
    }
  }
  return words;
}

std::string spelled(const TensorSource& source) {
  if (const auto* given = std::get_if<TensorsInMemory>(&source)) return given->label;
  const auto& [path, name] = std::get<TensorPath>(source);
  return name.empty() ? path : name + '=' + path;
}

}  // namespace opdiff::api
