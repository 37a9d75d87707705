#include "gpu/cuda/loader.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include "core/companion.h"

namespace opdiff::cuda {
namespace {

namespace fs = std::filesystem;

// Asking the driver itself spares a machine with no GPU the loading of cuBLAS.
void require_gpu() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  void* init = driver != nullptr ? dlsym(driver, "cuInit") : nullptr;
  if (init == nullptr) throw NoGpu("no NVIDIA driver is installed");
  constexpr int stub_library = 34;
  constexpr int no_device = 100;
  // Any other failure is the module's to report.
  const int result = reinterpret_cast<int (*)(unsigned)>(init)(0);
  if (result == no_device || result == stub_library) throw NoGpu("the NVIDIA driver sees no GPU");
}

fs::path module_path() {
  const char* named = std::getenv("OPDIFF_CUDA_MODULE");
  if (named != nullptr && *named != '\0') return fs::absolute(named);
  require_gpu();
  std::error_code ignored;
  fs::path path = companion_path("libopdiff_cuda.so");
  if (!fs::exists(path, ignored)) {
    throw NoGpu("a GPU is there, but opdiff was built without the CUDA toolkit");
  }
  return path;
}

}  // namespace

const Module& load_module() {
  const fs::path path = module_path();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_NODELETE);
  if (library == nullptr) {
    throw DeviceError("the CUDA module does not load: {}. LD_LIBRARY_PATH must reach cuBLAS",
                      dlerror());
  }
  void* entry = dlsym(library, module_symbol);
  const Module* module =
      entry != nullptr ? reinterpret_cast<const Module* (*)()>(entry)() : nullptr;
  if (module == nullptr || module->version != module_version) {
    throw DeviceError("{} is not the CUDA module of this build", path.string());
  }
  return *module;
}

}  // namespace opdiff::cuda
