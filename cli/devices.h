#pragma once

#include <memory>
#include <string>

#include "cli/options.h"
#include "gpu/cuda/cuda_backend.h"
#include "gpu/emulated/emulated_backend.h"
#include "reference/bound_backend.h"

namespace opdiff::cli {

// The backends of one command, and what they share. Their tensors must not outlive it.
struct Devices {
  explicit Devices(const HardwareOptions& options);

  // Sets `gpu`, or `why_no_gpu`. Throws DeviceError if a GPU is there and fails, or is missing
  // though `required`.
  void open_gpu(bool required);

  std::optional<int> device;
  int thread_count;
  int64_t most_bytes;
  ThreadPool threads;
  host::MemoryPool memory;
  ReferenceBackend reference;
  BoundBackend bounds;
  EmulatedBackend emulated;
  std::unique_ptr<cuda::CudaBackend> gpu;
  std::string why_no_gpu;
};

}  // namespace opdiff::cli
