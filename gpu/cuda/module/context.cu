#include "gpu/cuda/module/context.h"

#include <algorithm>
#include <cstring>

namespace opdiff::cuda {
namespace {

// A copy from ordinary memory would wait for the stream, so copies pass through pinned memory.
constexpr int64_t pinned_bytes = int64_t{16} << 20;
constexpr int64_t pinned_alignment = 256;

thread_local Context* current = nullptr;

}  // namespace

void check(cudaError_t error, const char* doing) {
  if (error == cudaSuccess) return;
  // Otherwise an error that can be survived would come back from a later call.
  cudaGetLastError();
  std::string message = std::string(doing) + ": " + cudaGetErrorString(error);
  if (error == cudaErrorNoKernelImageForDevice)
    message += "; build opdiff with -DOPDIFF_CUDA_ARCH=native on this machine";
  throw Failure(error == cudaErrorMemoryAllocation ? Status::out_of_memory : Status::failed,
                message);
}

void check(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Failure(status == CUBLAS_STATUS_ALLOC_FAILED ? Status::out_of_memory : Status::failed,
                std::string(doing) + ": " + cublasGetStatusString(status));
}

Context& context() { return *current; }

void enter(Context& entered) {
  check(cudaSetDevice(entered.device), "selecting the GPU");
  current = &entered;
}

void Context::start() {
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
  cudaMemPoolProps place{};
  place.allocType = cudaMemAllocationTypePinned;
  place.location.type = cudaMemLocationTypeDevice;
  place.location.id = device;
  check(cudaMemPoolCreate(&pool, &place), "making a pool of memory");
  // By default a pool gives its spare memory back at every wait.
  uint64_t kept = UINT64_MAX;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept),
        "setting up the pool");
  check(cudaMallocHost(&pinned_, pinned_bytes), "allocating pinned memory");
  check(cublasCreate(&cublas), "starting cuBLAS");
  check(cublasSetStream(cublas, stream), "giving cuBLAS its stream");
  check(cublasLtCreate(&cublas_lt), "starting cuBLASLt");
}

Context::~Context() {
  cudaSetDevice(device);
  if (stream != nullptr) cudaStreamSynchronize(stream);
  if (cublas_lt != nullptr) cublasLtDestroy(cublas_lt);
  if (cublas != nullptr) cublasDestroy(cublas);
  if (pinned_ != nullptr) cudaFreeHost(pinned_);
  if (pool != nullptr) cudaMemPoolDestroy(pool);
  if (stream != nullptr) cudaStreamDestroy(stream);
}

void Context::wait() {
  pinned_in_use_ = 0;
  check(cudaStreamSynchronize(stream), "running a kernel");
}

char* Context::reserve(int64_t bytes) {
  if (pinned_in_use_ + bytes > pinned_bytes) wait();
  char* start = static_cast<char*>(pinned_) + pinned_in_use_;
  pinned_in_use_ += (bytes + pinned_alignment - 1) / pinned_alignment * pinned_alignment;
  return start;
}

void Context::upload(const void* host, int64_t bytes, void* data) {
  for (int64_t done = 0; done < bytes; done += pinned_bytes) {
    const int64_t count = std::min(bytes - done, pinned_bytes);
    char* staged = reserve(count);
    std::memcpy(staged, static_cast<const char*>(host) + done, count);
    check(cudaMemcpyAsync(static_cast<char*>(data) + done, staged, count, cudaMemcpyHostToDevice,
                          stream),
          "uploading");
  }
}

void Context::download(const void* data, int64_t bytes, void* host) {
  for (int64_t done = 0; done < bytes; done += pinned_bytes) {
    const int64_t count = std::min(bytes - done, pinned_bytes);
    char* staged = reserve(count);
    check(cudaMemcpyAsync(staged, static_cast<const char*>(data) + done, count,
                          cudaMemcpyDeviceToHost, stream),
          "downloading");
    wait();
    std::memcpy(static_cast<char*>(host) + done, staged, count);
  }
}

Buffer allocate(int64_t bytes) {
  void* data = nullptr;
  // An empty tensor still gets an address.
  check(
      cudaMallocFromPoolAsync(&data, std::max<int64_t>(bytes, 1), context().pool, context().stream),
      "allocating");
  return Buffer(data);
}

}  // namespace opdiff::cuda
