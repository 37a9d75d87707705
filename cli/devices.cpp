#include "cli/devices.h"

#include "cli/flag_values.h"
#include "reference/host/machine_info.h"

namespace opdiff::cli {
namespace {

std::optional<int> small_count(std::string_view flag, const std::string& text, int64_t least) {
  if (text.empty()) return std::nullopt;
  return static_cast<int>(parse_count(flag, text, least, 1024));
}

}  // namespace

Devices::Devices(const HardwareOptions& options)
    : device(small_count("--device", options.device, 0)),
      thread_count(small_count("--threads", options.threads, 1).value_or(host::machine_threads())),
      most_bytes(options.max_memory.empty() ? host::machine_memory()
                                            : parse_memory(options.max_memory)),
      threads(thread_count),
      memory(most_bytes),
      reference(threads, memory),
      bounds(threads, memory),
      emulated(threads, memory) {}

void Devices::open_gpu(bool required) {
  try {
    gpu = std::make_unique<cuda::CudaBackend>(device.value_or(0), reference);
  } catch (const cuda::NoGpu& absent) {
    if (required || device) throw;
    why_no_gpu = absent.what();
  }
}

}  // namespace opdiff::cli
