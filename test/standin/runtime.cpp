#include <cuda_runtime.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "test/standin/device.h"

struct CUstream_st {
  std::vector<std::function<void()>> queue;
  std::vector<const char*> freed;
};

// Like CUDA's, it asks the driver for memory in large pieces, and gives the spare ones back at a
// wait unless it is told to keep them.
struct CUmemPoolHandle_st {
  size_t held = 0;
  uint64_t threshold = 0;
};

namespace standin {
namespace {

constexpr size_t page = 4096;
constexpr size_t alignment = 256;
constexpr size_t pool_piece = size_t{2} << 20;
constexpr char poison = 0x7b;

// It ends just before a page that is never open. The bytes around it keep the poison.
struct Allocation {
  char* mapping;
  size_t span;
  size_t bytes;
  bool is_freed = false;
};

struct Device {
  std::map<const char*, Allocation> allocations;
  std::map<const char*, size_t> pinned;
  cudaMemPool_t pool = nullptr;  // the latest
  size_t used = 0;
  int64_t launches = 0;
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

void unmap(const char* start) {
  const Allocation allocation = device().allocations.at(start);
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
}

void run_queue(cudaStream_t stream) {
  for (const auto& entry : device().allocations) protect(entry.second, PROT_READ | PROT_WRITE);
  for (const auto& work : std::exchange(stream->queue, {})) work();
  for (const char* start : std::exchange(stream->freed, {})) unmap(start);
  for (const auto& entry : device().allocations) protect(entry.second, PROT_NONE);
}

bool is_pinned(const void* data, size_t bytes) {
  const auto* address = static_cast<const char*>(data);
  return std::ranges::any_of(device().pinned, [&](const auto& entry) {
    return address >= entry.first && address + bytes <= entry.first + entry.second;
  });
}

}  // namespace

bool has_fault(std::string_view name) {
  const char* fault = std::getenv("OPDIFF_STANDIN_FAULT");
  return fault != nullptr && name == fault;
}

int capability() {
  const char* given = std::getenv("OPDIFF_STANDIN_CAPABILITY");
  return given != nullptr ? std::stoi(given) : 90;
}

Counts& counts() {
  static Counts so_far;
  return so_far;
}

extern "C" __attribute__((visibility("default"))) Counts* opdiff_standin_counts() {
  return &counts();
}

bool on_device(const void* data, size_t bytes) {
  const auto* address = static_cast<const char*>(data);
  auto found = device().allocations.upper_bound(address);
  if (found == device().allocations.begin()) return false;
  --found;
  return !found->second.is_freed && address - found->first + bytes <= found->second.bytes;
}

void enqueue(cudaStream_t stream, std::function<void()> work) {
  counts().work_off_main_thread += gettid() != getpid() ? 1 : 0;
  stream->queue.push_back(std::move(work));
}

cudaError_t launch(const cudaLaunchConfig_t& config, std::function<void()> thread) {
  if (config.gridDim.x == 0 || config.blockDim.x == 0 || config.blockDim.x > 1024 ||
      config.stream == nullptr) {
    return cudaErrorInvalidConfiguration;
  }
  counts().narrowest_launch =
      std::min(counts().narrowest_launch, int64_t{config.gridDim.x} * config.blockDim.x);
  const bool fails = has_fault("launch") || (has_fault("second-launch") && device().launches > 0);
  ++device().launches;
  enqueue(config.stream, [config, fails, thread = std::move(thread)] {
    if (fails) device().fatal = cudaErrorLaunchFailure;
    gridDim = config.gridDim;
    blockDim = config.blockDim;
    // Backwards, to upset any kernel that counts on an order.
    for (blockIdx.x = gridDim.x; blockIdx.x-- > 0;) {
      for (threadIdx.x = blockDim.x; threadIdx.x-- > 0;) thread();
    }
  });
  return device().fatal;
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
  return device == 0 || device == 1 ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  std::snprintf(&properties->name[0], sizeof properties->name, "test stand-in %d, no real GPU",
                device);
  properties->totalGlobalMem = capacity();
  properties->major = capability() / 10;
  properties->minor = capability() % 10;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  // Tests share a process, where a user would start a new one.
  device().fatal = cudaSuccess;
  device().launches = 0;
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  run_queue(stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  ++counts().waits;
  run_queue(stream);
  if (cudaMemPool_t pool = device().pool; pool != nullptr && pool->held > pool->threshold)
    pool->held = std::min(pool->held, device().used);
  return device().fatal;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* place) {
  if (place->allocType != cudaMemAllocationTypePinned ||
      place->location.type != cudaMemLocationTypeDevice)
    return cudaErrorInvalidValue;
  *pool = device().pool = new CUmemPoolHandle_st;
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr, void* value) {
  pool->threshold = *static_cast<uint64_t*>(value);
  return cudaSuccess;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  if (device().pool == pool) device().pool = nullptr;
  delete pool;
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** data, size_t bytes) {
  ++counts().allocations;
  *data = new char[bytes];
  device().pinned[static_cast<char*>(*data)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* data) {
  device().pinned.erase(static_cast<char*>(data));
  delete[] static_cast<char*>(data);
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** data, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  // Each allocation here is a mapping, of which a process may have only so many.
  if (stream->freed.size() > 1000) run_queue(stream);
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
  if (device().used > pool->held) {
    ++counts().allocations;
    pool->held = (device().used + pool_piece - 1) / pool_piece * pool_piece;
  }
  *data = start;
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  Allocation& allocation = device().allocations.at(static_cast<const char*>(data));
  allocation.is_freed = true;
  device().used -= allocation.bytes;
  stream->freed.push_back(static_cast<const char*>(data));
  return device().fatal;
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream) {
  if (!on_device(data, bytes)) return cudaErrorInvalidValue;
  enqueue(stream, [=] { std::memset(data, value, bytes); });
  return device().fatal;
}

// CUDA takes ordinary memory too, but then waits for the stream.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const bool up = kind == cudaMemcpyHostToDevice;
  if (!on_device(up ? to : from, bytes) || !is_pinned(up ? from : to, bytes))
    return cudaErrorInvalidValue;
  (up ? counts().bytes_up : counts().bytes_down) += static_cast<int64_t>(bytes);
  enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  return device().fatal;
}

cudaError_t cudaGetLastError() { return device().fatal; }

const char* cudaGetErrorString(cudaError_t error) {
  return std::array{
      "no error",       "invalid argument", "out of memory",  "invalid configuration",
      "driver too old", "no device",        "invalid device", "unspecified launch failure",
      "no kernel image"}
      .at(error);
}
