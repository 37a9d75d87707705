#include "api/devices.h"

#include "reference/host/blas.h"
#include "reference/host/machine_info.h"

namespace opdiff::api {
int64_t most_bytes_in(const Resources& resources) {
  return resources.memory.value_or(host::machine_memory());
}

Devices::Devices(const Resources& resources)
    : device(resources.device),
      thread_count(host::reserve_blas_buffers(
          std::max(resources.threads.value_or(host::machine_threads()), 1))),
      most_bytes(most_bytes_in(resources)),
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

}  // namespace opdiff::api
