#include "api/capture.h"

#include <filesystem>

#include "api/model.h"
#include "api/options/arguments.h"
#include "api/options/recipe.h"
#include "core/text.h"
#include "opdiff/option_text.h"

namespace opdiff::api {
namespace {

RunOptions options_in(const trace::Capture& capture, const std::string& path) {
  constexpr std::string_view storable =
      "--accumulate --gpu-model --gradient-seed --keep-fp32 --kernels --loss-scale "
      "--max-iterations --output-mask --outputs --policy --precision --recipe --seed --tolerance "
      "--logits --min-top1 --max-kl";
  Request stored;
  for (size_t at = 0; at < capture.arguments.size(); at += 2) {
    const std::string& flag = capture.arguments[at];
    if (at + 1 == capture.arguments.size() || !is_among(storable, flag))
      throw InputError("{} has \"{}\" among its arguments, which a capture cannot hold", path,
                       flag);
    const std::string& value = capture.arguments[at + 1];
    if (!choices_of(flag).empty() && std::ranges::count(choices_of(flag), value) == 0)
      throw InputError("{} has the argument {} {}, which this opdiff does not know", path, flag,
                       value);
    apply_argument(stored, {flag, value});
  }
  return stored.run;
}

template <class Option>
void take_if_unset(Option& option, const Option& stored) {
  if (option == Option()) option = stored;
}

trace::CarriedModel to_carry(const ModelFile& model) {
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

trace::Capture capture_of(const Model& model, const RunOptions& options, const Policy& policy) {
  trace::Capture capture{.model = to_carry(model.contents().file),
                         .environment = policy.lists.changes(),
                         .recorded = !options.recorded.empty()};
  if (options.original && !options.original->contents().obstacle)
    capture.original = to_carry(options.original->contents().file);
  for (const auto& [flag, value] : verdict_arguments(options))
    capture.arguments.insert(capture.arguments.end(), {flag, value});
  return capture;
}

void check_stored_arguments(const trace::Capture& capture, const std::string& path) {
  options_in(capture, path);
}

RunOptions with_stored_options(const Model& model, RunOptions options, const Resources& resources) {
  const Model::Contents& contents = model.contents();
  if (!contents.capture) return options;
  const trace::Capture& capture = *contents.capture;
  const RunOptions stored = options_in(capture, contents.path);
  const bool own_target =
      options.target || !options.gpu_model.empty() || resources.device || !options.recorded.empty();
  if (!own_target) options.gpu_model = stored.gpu_model;
  if (options.inputs.empty() && contents.captured_samples > 0) {
    options.inputs = {TensorPath{contents.path}};
    if (capture.recorded && !own_target) options.recorded = options.inputs;
  }
  if (capture.original && !options.original)
    options.original = Model::load(contents.path, {.label = contents.label, .as_original = true});
  // A cure adds to the ops that were kept.
  options.keep_fp32.insert(options.keep_fp32.begin(), stored.keep_fp32.begin(),
                           stored.keep_fp32.end());
  if (options.precision.value_or(stored.precision.value_or(Precision::graph)) == stored.precision) {
    // New calibration data replaces the ranges that the old gave.
    std::vector<std::string> settings = stored.recipe;
    if (!options.calibration.empty()) std::erase_if(settings, is_range_setting);
    options.recipe.insert(options.recipe.begin(), settings.begin(), settings.end());
  }
  take_if_unset(options.accumulator, stored.accumulator);
  take_if_unset(options.gradient_seeds, stored.gradient_seeds);
  if (options.recorded.empty()) take_if_unset(options.kernels, stored.kernels);
  take_if_unset(options.logits, stored.logits);
  take_if_unset(options.min_top1, stored.min_top1);
  take_if_unset(options.max_kl, stored.max_kl);
  take_if_unset(options.loss_scale, stored.loss_scale);
  take_if_unset(options.most_iterations, stored.most_iterations);
  take_if_unset(options.output_masks, stored.output_masks);
  take_if_unset(options.outputs, stored.outputs);
  take_if_unset(options.policy, stored.policy);
  take_if_unset(options.precision, stored.precision);
  take_if_unset(options.seed, stored.seed);
  take_if_unset(options.tolerance, stored.tolerance);
  take_if_unset(options.amp_variables, capture.environment);
  return options;
}

}  // namespace opdiff::api
