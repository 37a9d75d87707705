#pragma once

// A stand-in for the part of the CUDA runtime that the module uses, so that a host compiler can
// build the module's own sources. It proves the plumbing, not the hardware; users never get it.
// The names are CUDA's.
// NOLINTBEGIN(performance-enum-size)

#include <cstddef>
#include <functional>

#define __global__
#define __device__
#define CUDART_VERSION 13000

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInvalidConfiguration,
  cudaErrorInsufficientDriver,
  cudaErrorNoDevice,
  cudaErrorInvalidDevice,
  cudaErrorLaunchFailure,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };

struct dim3 {
  dim3(unsigned size = 1) : x(size) {}
  unsigned x;
};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
};

struct cudaDeviceProp {
  char name[256];
  size_t totalGlobalMem;
  int major;
  int minor;
};

// Threads run one after another, so nothing needs to be atomic or thread-local.
inline dim3 gridDim, blockDim, blockIdx, threadIdx;
inline void atomicAdd(unsigned long long* address, unsigned long long value) { *address += value; }

cudaError_t cudaDriverGetVersion(int* version);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaMalloc(void** data, size_t bytes);
cudaError_t cudaFree(void* data);
cudaError_t cudaMemset(void* data, int value, size_t bytes);
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t error);

namespace standin {
cudaError_t launch(const cudaLaunchConfig_t& config, const std::function<void()>& thread);
}

template <class... Parameters>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const std::type_identity_t<Parameters>&... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  static_assert((sizeof(Parameters) + ...) <= 4096, "a kernel's parameters are limited to 4 KB");
  return standin::launch(*config, [&] { kernel(arguments...); });
}

// NOLINTEND(performance-enum-size)
