#include <cuda_runtime.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

#include "test/standin/device.h"

namespace standin {
namespace {

constexpr size_t page = 4096;
constexpr size_t alignment = 256;
constexpr char poison = 0x7b;

// It ends just before a page that is never open. The bytes around it keep the poison.
struct Allocation {
  char* mapping;
  size_t span;
  size_t bytes;
};

struct Device {
  std::map<const char*, Allocation> allocations;
  size_t used = 0;
  cudaError_t fatal = cudaSuccess;  // a failed kernel spoils every later call
};

Device& device() {
  static Device state;
  return state;
}

size_t capacity() {
  const char* megabytes = std::getenv("OPDIFF_STANDIN_MEGABYTES");
  return (megabytes != nullptr ? std::stoul(megabytes) : 4096) << 20;
}

void protect(const Allocation& allocation, int access) {
  mprotect(allocation.mapping, allocation.span, access);
}

}  // namespace

bool has_fault(std::string_view name) {
  const char* fault = std::getenv("OPDIFF_STANDIN_FAULT");
  return fault != nullptr && name == fault;
}

bool on_device(const void* data, size_t bytes) {
  const auto* address = static_cast<const char*>(data);
  auto found = device().allocations.upper_bound(address);
  if (found == device().allocations.begin()) return false;
  --found;
  return address - found->first + bytes <= found->second.bytes;
}

DeviceAccess::DeviceAccess() {
  for (const auto& entry : device().allocations) protect(entry.second, PROT_READ | PROT_WRITE);
}

DeviceAccess::~DeviceAccess() {
  for (const auto& entry : device().allocations) protect(entry.second, PROT_NONE);
}

cudaError_t launch(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  if (config.gridDim.x == 0 || config.blockDim.x == 0 || config.blockDim.x > 1024) {
    return cudaErrorInvalidConfiguration;
  }
  // A launch returns before its kernel fails.
  if (has_fault("launch")) device().fatal = cudaErrorLaunchFailure;
  const DeviceAccess access;
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  // Backwards, to upset any kernel that counts on an order.
  for (blockIdx.x = gridDim.x; blockIdx.x-- > 0;) {
    for (threadIdx.x = blockDim.x; threadIdx.x-- > 0;) thread();
  }
  return cudaSuccess;
}

}  // namespace standin

using namespace standin;

cudaError_t cudaDriverGetVersion(int* version) {
  *version = has_fault("old-driver") ? 11040 : CUDART_VERSION;
  if (has_fault("no-driver")) *version = 0;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (has_fault("no-driver") || has_fault("old-driver")) return cudaErrorInsufficientDriver;
  if (has_fault("no-device")) return cudaErrorNoDevice;
  *count = 2;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  // Tests share a process, where a user would start a new one.
  standin::device().fatal = cudaSuccess;
  return device == 0 || device == 1 ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  std::snprintf(&properties->name[0], sizeof properties->name, "test stand-in %d, no real GPU",
                device);
  properties->totalGlobalMem = capacity();
  properties->major = properties->minor = 0;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** data, size_t bytes) {
  if (device().fatal != cudaSuccess) return device().fatal;
  if (bytes == 0) return cudaErrorInvalidValue;
  if (device().used + bytes > capacity()) return cudaErrorMemoryAllocation;
  const size_t padded = (bytes + alignment - 1) / alignment * alignment;
  const size_t span = (padded + page - 1) / page * page;
  void* mapping = mmap(nullptr, span + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return cudaErrorMemoryAllocation;
  const Allocation allocation{static_cast<char*>(mapping), span, bytes};
  madvise(mapping, span, MADV_HUGEPAGE);
  protect(allocation, PROT_READ | PROT_WRITE);
  std::memset(mapping, poison, span);
  protect(allocation, PROT_NONE);
  char* start = allocation.mapping + span - padded;
  device().allocations[start] = allocation;
  device().used += bytes;
  *data = start;
  return cudaSuccess;
}

cudaError_t cudaFree(void* data) {
  const auto* start = static_cast<const char*>(data);
  const Allocation allocation = device().allocations.at(start);
  protect(allocation, PROT_READ);
  const auto untouched = [](const char* begin, const char* end) {
    return std::count(begin, end, poison) == end - begin;
  };
  if (!untouched(allocation.mapping, start) ||
      !untouched(start + allocation.bytes, allocation.mapping + allocation.span)) {
    std::fputs("stand-in: a kernel wrote outside its allocation\n", stderr);
    std::abort();
  }
  munmap(allocation.mapping, allocation.span + page);
  device().allocations.erase(start);
  device().used -= allocation.bytes;
  return device().fatal;
}

cudaError_t cudaMemset(void* data, int value, size_t bytes) {
  if (!on_device(data, bytes)) return cudaErrorInvalidValue;
  const DeviceAccess access;
  std::memset(data, value, bytes);
  return device().fatal;
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  const bool up = kind == cudaMemcpyHostToDevice;
  if (!on_device(up ? to : from, bytes) || on_device(up ? from : to, 1))
    return cudaErrorInvalidValue;
  const DeviceAccess access;
  std::memcpy(to, from, bytes);
  return device().fatal;
}

cudaError_t cudaDeviceSynchronize() { return device().fatal; }

cudaError_t cudaGetLastError() { return device().fatal; }

const char* cudaGetErrorString(cudaError_t error) {
  return std::array{
      "no error",       "invalid argument", "out of memory",  "invalid configuration",
      "driver too old", "no device",        "invalid device", "unspecified launch failure"}
      .at(error);
}
