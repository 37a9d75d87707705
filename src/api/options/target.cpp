#include "api/options/target.h"

#include "api/options/arguments.h"
#include "core/text.h"

namespace opdiff::api {

Backends choose_backends(const RunOptions& options, Devices& devices, TargetReport& target) {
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
  const bool emulate = options.target == TargetChoice::emulated || core != nullptr;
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
