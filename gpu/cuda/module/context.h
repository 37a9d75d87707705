#pragma once

// What one backend holds on its GPU. Inside the module a failure is an exception; the table turns
// it into a status.

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <memory>
#include <stdexcept>
#include <string>

#include "gpu/cuda/module_api.h"

namespace opdiff::cuda {

struct Failure : std::runtime_error {
  Failure(Status status, const std::string& message) : runtime_error(message), status(status) {}

  Status status;
};

void check(cudaError_t error, const char* doing);
void check(cublasStatus_t status, const char* doing);

// The stream and the pool are its own, so that a framework in the same process is not disturbed.
struct Context {
  Context() = default;
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  void start();
  void wait();
  // It has read `host` when it returns, though the copy is only queued.
  void upload(const void* host, int64_t bytes, void* data);
  void download(const void* data, int64_t bytes, void* host);

  int device = 0;
  cudaStream_t stream = nullptr;
  cudaMemPool_t pool = nullptr;
  cublasHandle_t cublas = nullptr;
  cublasLtHandle_t cublas_lt = nullptr;

 private:
  // Of the pinned buffer, which no queued copy is using.
  char* reserve(int64_t bytes);

  void* pinned_ = nullptr;
  int64_t pinned_in_use_ = 0;
};

// That of the table's function that this thread is in.
Context& context();
void enter(Context& entered);

// Memory goes back to the pool in the stream's order, so queued kernels may still be using it.
struct Release {
  void operator()(void* data) const { cudaFreeAsync(data, context().stream); }
};
using Buffer = std::unique_ptr<void, Release>;

Buffer allocate(int64_t bytes);

}  // namespace opdiff::cuda
