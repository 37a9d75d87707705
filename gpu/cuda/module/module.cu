#include <cstdio>

#include "gpu/cuda/module/primitives.h"

namespace opdiff::cuda {
namespace {

constexpr const char* math_mode = "CUBLAS_DEFAULT_MATH with no reduced-precision reductions";

std::string& last_error() {
  thread_local std::string message;
  return message;
}

// Turns a function that throws into one of the table's.
template <auto function, class... Arguments>
Status guarded(Arguments... arguments) {
  try {
    function(arguments...);
    return Status::ok;
  } catch (const Failure& failure) {
    last_error() = failure.what();
    return failure.status;
  } catch (const std::exception& error) {
    last_error() = error.what();
    return Status::failed;
  }
}

std::string version_text(int version) {
  return std::to_string(version / 1000) + '.' + std::to_string(version % 1000 / 10);
}

int count_devices(DeviceFacts& facts) {
  check(cudaDriverGetVersion(&facts.driver), "asking for the driver's version");
  if (facts.driver == 0) throw Failure(Status::no_gpu, "no NVIDIA driver is installed");
  facts.runtime = CUDART_VERSION;
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaErrorNoDevice) throw Failure(Status::no_gpu, "the NVIDIA driver sees no GPU");
  if (error == cudaErrorInsufficientDriver) {
    throw Failure(Status::failed, "the NVIDIA driver is too old: it serves CUDA " +
                                      version_text(facts.driver) + ", and opdiff was built with " +
                                      version_text(facts.runtime));
  }
  check(error, "counting the GPUs");
  return count;
}

void close(Context* context) {
  const std::unique_ptr<Context> owned(context);
  if (context->cublas != nullptr) cublasDestroy(context->cublas);
}

void open(int device, Context** opened, DeviceFacts* facts) {
  const int count = count_devices(*facts);
  if (device >= count) {
    throw Failure(Status::failed, "there is no GPU " + std::to_string(device) + "; the last is " +
                                      std::to_string(count - 1));
  }
  check(cudaSetDevice(device), "selecting the GPU");
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "asking for the GPU's properties");
  std::snprintf(facts->name.data(), facts->name.size(), "%s", &properties.name[0]);
  std::snprintf(facts->math_mode.data(), facts->math_mode.size(), "%s", math_mode);
  facts->major = properties.major;
  facts->minor = properties.minor;
  facts->memory = static_cast<int64_t>(properties.totalGlobalMem);

  std::unique_ptr<Context, decltype(&close)> context(new Context, close);
  check(cublasCreate(&context->cublas), "starting cuBLAS");
  check(cublasSetMathMode(context->cublas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
        "setting cuBLAS's math mode");
  check(cublasGetVersion(context->cublas, &facts->cublas), "asking for cuBLAS's version");
  *opened = context.release();
}

void allocate_into(int64_t bytes, void** data) { *data = allocate(bytes).release(); }

void upload(const void* host, int64_t bytes, void* data) {
  if (bytes > 0) check(cudaMemcpy(data, host, bytes, cudaMemcpyHostToDevice), "uploading");
}

void download(const void* data, int64_t bytes, void* host) {
  if (bytes > 0) check(cudaMemcpy(host, data, bytes, cudaMemcpyDeviceToHost), "downloading");
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const Module* opdiff_cuda_module() {
  static const Module table{
      .version = module_version,
      .last_error = [] { return last_error().c_str(); },
      .open = guarded<open>,
      .close = close,
      .allocate = guarded<allocate_into>,
      .release = [](void* data) { Release()(data); },
      .upload = guarded<upload>,
      .download = guarded<download>,
      .unary = guarded<unary>,
      .binary = guarded<binary>,
      .select = guarded<select>,
      .cast = guarded<cast>,
      .round = guarded<round>,
      .copy = guarded<copy>,
      .gather = guarded<gather>,
      .scatter = guarded<scatter>,
      .reduce = guarded<reduce>,
      .scan = guarded<scan>,
      .matmul = guarded<matmul>,
      .unfold = guarded<unfold>,
  };
  return &table;
}

}  // namespace opdiff::cuda
