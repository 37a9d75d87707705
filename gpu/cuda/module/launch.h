#pragma once

#include <algorithm>

#include "gpu/cuda/module/context.h"

namespace opdiff::cuda {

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
  config.stream = context().stream;
  check(cudaLaunchKernelEx(&config, for_each_kernel<Body>, count, body), "launching a kernel");
}

}  // namespace opdiff::cuda
