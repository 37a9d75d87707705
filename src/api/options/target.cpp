#include "api/options/target.h"

#include "api/options/arguments.h"
#include "core/text.h"

namespace opdiff::api {

namespace {

void check_target_of_recipe(const RunOptions& options, const Devices& devices,
                            const Recipe& recipe) {
  if (!options.recorded.empty()) {
    throw InputError(
        "--precision {} is emulated, and a recording cannot be held to it; give the quantised "
        "model that made the recording",
        recipe.name);
  }
  if (options.target == TargetChoice::cuda || devices.device)
    throw InputError("--precision {} runs only in the emulation, and not on a GPU", recipe.name);
  const TensorCore* core = find_tensor_core(options.gpu_model);
  const bool has_fp8 = recipe.activations && recipe.weights && is_fp8(recipe.weights->element) &&
                       is_fp8(recipe.activations->element);
  if (recipe.sums == Sums::fast && (core == nullptr || !has_fp8))
    throw InputError("--recipe sums=fast needs FP8 operands, and --gpu-model ada, h100 or b200");
  if (core != nullptr && has_fp8 && !core->takes(recipe.element()))
    throw InputError("--gpu-model {} has no tensor cores for FP8", core->name);
}

}  // namespace

Backends choose_backends(const RunOptions& options, const Policy& policy, Devices& devices,
                         TargetReport& target) {
  if (policy.recipe) check_target_of_recipe(options, devices, *policy.recipe);
  if (!options.recorded.empty()) {
    if (options.target || !options.gpu_model.empty() || options.repeats || devices.device) {
      throw InputError(
          "with --recorded the target is your runtime, so --target, --gpu-model, --device and "
          "--repeat do not apply");
    }
    std::vector<std::string> names;
    for (const TensorSource& source : options.recorded) names.push_back(spelled(source));
    target.recording = listed(names, 2);
    return {&devices.reference, &devices.reference, &devices.threads, &devices.bounds,
            &devices.emulated};
  }
  const TensorCore* core = find_tensor_core(options.gpu_model);
  const bool emulate = options.target == TargetChoice::emulated || core != nullptr || policy.recipe;
  if (emulate && (options.target == TargetChoice::cuda || devices.device)) {
    throw InputError("{} asks for a GPU, and {} for its emulation",
                     devices.device ? "--device" : "--target cuda",
                     core != nullptr ? "--gpu-model" : "--target emulated");
  }
  const bool needs_cores = target.precision && *target.precision < Format::fp32;
  if (core != nullptr && needs_cores && !core->takes(*target.precision)) {
    throw InputError("--gpu-model {} has no tensor cores for --precision {}", core->name,
                     name_of(*target.precision));
  }
  if (!emulate) {
    target.kind = TargetKind::cuda;
    try {
      devices.open_gpu(options.target == TargetChoice::cuda);
    } catch (const DeviceError& error) {
      throw DeviceError("{}. --target emulated runs on the CPU", error.what());
    }
  }
  if (devices.gpu) {
    target.device = devices.gpu->info();
    return {&devices.reference, devices.gpu.get(), &devices.threads, &devices.bounds,
            &devices.emulated};
  }
  devices.emulated.follow(core);
  target.kind = TargetKind::emulated;
  target.gpu_model = options.gpu_model;
  target.why_no_gpu = devices.why_no_gpu;
  return {&devices.reference, &devices.emulated, &devices.threads};
}

}  // namespace opdiff::api
