#include <cstdio>

#include "gpu/cuda/module/primitives.h"

namespace opdiff::cuda {
namespace {

std::string& last_error() {
  thread_local std::string message;
  return message;
}

template <class Work>
Status status_of(Work work) {
  try {
    work();
    return Status::ok;
  } catch (const Failure& failure) {
    last_error() = failure.what();
    return failure.status;
  } catch (const std::exception& error) {
    last_error() = error.what();
    return Status::failed;
  }
}

// Turns a function that throws into one of the table's.
template <auto function, class... Arguments>
Status guarded(Context* entered, Arguments... arguments) {
  return status_of([&] {
    enter(*entered);
    function(arguments...);
  });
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

// Two installations' halves give CUBLAS_STATUS_INVALID_VALUE on sound calls.
int version_of_cublas() {
  int version = 0;
  for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL}) {
    int own = 0;
    int other = 0;
    check(cublasGetProperty(part, &own), "asking for cuBLAS's version");
    check(cublasLtGetProperty(part, &other), "asking for cuBLASLt's version");
    if (own != other) {
      throw Failure(Status::failed,
                    "libcublas and libcublasLt come from different releases; put the folder of "
                    "one release first in LD_LIBRARY_PATH");
    }
    version = version * 100 + own;
  }
  return version;
}

void require_capability(const DeviceFacts& facts) {
  if (CUDART_VERSION < 13000 || facts.major * 10 + facts.minor >= 75) return;
  throw Failure(Status::failed, std::string(facts.name.data()) + " has compute capability " +
                                    std::to_string(facts.major) + '.' +
                                    std::to_string(facts.minor) +
                                    ", and CUDA 13 needs 7.5. Build opdiff with CUDA 12, or "
                                    "imitate a V100 with --gpu-model v100");
}

void open(int device, Context** opened, DeviceFacts* facts) {
  facts->cublas = version_of_cublas();
  const int count = count_devices(*facts);
  if (device >= count) {
    throw Failure(Status::failed, "there is no GPU " + std::to_string(device) + "; the last is " +
                                      std::to_string(count - 1));
  }
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "asking for the GPU's properties");
  std::snprintf(facts->name.data(), facts->name.size(), "%s", &properties.name[0]);
  facts->major = properties.major;
  facts->minor = properties.minor;
  facts->memory = static_cast<int64_t>(properties.totalGlobalMem);

  require_capability(*facts);
  auto made = std::make_unique<Context>();
  made->device = device;
  enter(*made);
  made->start();
  *opened = made.release();
}

void allocate_into(int64_t bytes, void** data) { *data = allocate(bytes).release(); }

void release(void* data) { Release()(data); }

void upload(const void* host, int64_t bytes, void* data) { context().upload(host, bytes, data); }

void download(const void* data, int64_t bytes, void* host) {
  context().download(data, bytes, host);
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const Module* opdiff_cuda_module() {
  static const Module table{
      .version = module_version,
      .last_error = [] { return last_error().c_str(); },
      .open = [](int device, Context** opened,
                 DeviceFacts* facts) { return status_of([&] { open(device, opened, facts); }); },
      .close = [](Context* opened) { delete opened; },
      .allocate = guarded<allocate_into>,
      .release = guarded<release>,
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
      .whole_product = guarded<whole_product>,
      .unfold = guarded<unfold>,
  };
  return &table;
}

}  // namespace opdiff::cuda
