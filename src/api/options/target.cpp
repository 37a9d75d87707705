#include "api/options/target.h"

#include "api/options/arguments.h"
#include "core/text.h"

namespace opdiff::api {

namespace {

// cuBLASLt multiplies E4M3 by E4M3.
bool runs_on_gpu(const Recipe& recipe) {
  const auto is_e4m3 = [](const std::optional<Scheme>& x) {
    return x && x->element == Format::e4m3fn;
  };
  return is_e4m3(recipe.activations) && is_e4m3(recipe.weights) && recipe.name.starts_with("fp8");
}

// Leaves `devices.gpu` empty where the emulation is to serve.
void open_gpu(const RunOptions& options, const Policy& policy, Devices& devices) {
  const bool is_required = options.target == TargetChoice::cuda || devices.device;
  try {
    devices.open_gpu(is_required);
    if (!devices.gpu) return;
    devices.gpu->call_cublas_as(options.cublas.value_or(CublasMode::frameworks));
    const auto lack = devices.gpu->lacks(policy.recipe ? Format::e4m3fn
                                                       : policy.precision.value_or(Format::fp32));
    if (lack && is_required) throw DeviceError("{}", *lack);
    if (!lack) return;
    devices.why_no_gpu = *lack;
    devices.gpu.reset();
  } catch (const DeviceError& error) {
    throw DeviceError("{}. --target emulated runs on the CPU", error.what());
  }
}

void check_target_of_recipe(const RunOptions& options, const Devices& devices,
                            const Recipe& recipe) {
  if (!options.recorded.empty()) {
    throw InputError(
        "--precision {} is emulated, and a recording cannot be held to it; give the quantised "
        "model that made the recording",
        recipe.name);
  }
  const bool asks_for_gpu = options.target == TargetChoice::cuda || devices.device;
  if (asks_for_gpu && !runs_on_gpu(recipe)) {
    throw InputError(
        "--precision {} runs only in the emulation; a GPU takes the fp8 recipes with E4M3 operands",
        recipe.name);
  }
  const TensorCore* core = find_tensor_core(options.gpu_model);
  const bool has_fp8 = recipe.activations && recipe.weights && is_fp8(recipe.weights->element) &&
                       is_fp8(recipe.activations->element);
  if (recipe.sums == Sums::fast && ((core == nullptr && !asks_for_gpu) || !has_fp8))
    throw InputError(
        "--recipe sums=fast needs FP8 operands, and --gpu-model ada, h100 or b200, or --target "
        "cuda");
  if (core != nullptr && has_fp8 && !core->takes(recipe.element()))
    throw InputError("--gpu-model {} has no tensor cores for FP8", core->name);
}

}  // namespace

Backends choose_backends(const RunOptions& options, Policy& policy, Devices& devices,
                         TargetReport& target) {
  if (policy.recipe) check_target_of_recipe(options, devices, *policy.recipe);
  if (!options.recorded.empty()) {
    if (options.target || !options.gpu_model.empty() || options.repeats || devices.device ||
        options.kernels || options.cublas) {
      throw InputError(
          "with --recorded the target is your runtime, so --target, --gpu-model, --device, "
          "--kernels, --cublas and --repeat do not apply");
    }
    std::vector<std::string> names;
    for (const TensorSource& source : options.recorded) names.push_back(spelled(source));
    target.recording = listed(names, 2);
    return {&devices.reference, &devices.reference, &devices.threads, &devices.bounds,
            &devices.emulated};
  }
  const TensorCore* core = find_tensor_core(options.gpu_model);
  const bool emulate = options.target == TargetChoice::emulated || core != nullptr ||
                       (policy.recipe && !runs_on_gpu(*policy.recipe));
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
    open_gpu(options, policy, devices);
  }
  if (devices.gpu) {
    policy.has_real_tensor_cores = policy.recipe.has_value();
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
