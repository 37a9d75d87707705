#pragma once

// The module's use of the CUDA runtime. Inside the module a failure is an exception; the table
// turns it into a status.

#include <cuda_runtime.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <string>

#include "gpu/cuda/module_api.h"

namespace opdiff::cuda {

struct Failure : std::runtime_error {
  Failure(Status status, const std::string& message) : runtime_error(message), status(status) {}

  Status status;
};

inline void check(cudaError_t error, const char* doing) {
  if (error == cudaSuccess) return;
  // Otherwise an error that can be survived would come back from a later call.
  cudaGetLastError();
  throw Failure(error == cudaErrorMemoryAllocation ? Status::out_of_memory : Status::failed,
                std::string(doing) + ": " + cudaGetErrorString(error));
}

struct Release {
  void operator()(void* data) const { cudaFree(data); }
};
using Buffer = std::unique_ptr<void, Release>;

inline Buffer allocate(int64_t bytes) {
  void* data = nullptr;
  // An empty tensor still gets an address.
  check(cudaMalloc(&data, std::max<int64_t>(bytes, 1)), "allocating");
  return Buffer(data);
}

template <class Body>
__global__ void for_each_kernel(int64_t count, Body body) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t at = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; at < count; at += step)
    body(at);
}

// Every kernel is body(0) to body(count - 1), in any order. There is no launch syntax here, so a
// host compiler can build the same source against the tests' stand-in.
template <class Body>
void for_each(int64_t count, const Body& body) {
  constexpr int64_t threads = 256;
  constexpr int64_t most_blocks = 4096;
  if (count == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim =
      dim3(static_cast<unsigned>(std::min((count + threads - 1) / threads, most_blocks)));
  config.blockDim = dim3(threads);
  check(cudaLaunchKernelEx(&config, for_each_kernel<Body>, count, body), "launching a kernel");
  check(cudaDeviceSynchronize(), "running a kernel");
}

}  // namespace opdiff::cuda
