#pragma once

#include <memory>
#include <string>

#include "gpu/cuda/cuda_backend.h"
#include "gpu/emulated/emulated_backend.h"
#include "opdiff/options.h"
#include "reference/bound_backend.h"

namespace opdiff::api {

int64_t most_bytes_in(const Resources& resources);

// The backends of one run, and what they share. Their tensors must not outlive it.
struct Devices {
  explicit Devices(const Resources& resources);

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

}  // namespace opdiff::api
