#include "core/companion.h"

#include <dlfcn.h>

namespace opdiff {
namespace {

std::filesystem::path library_folder() noexcept {
  static const char inside = 0;
  Dl_info library{};
  dladdr(&inside, &library);
  std::error_code ignored;
  return std::filesystem::canonical(library.dli_fname, ignored).parent_path();
}

// Found as the library loads, since its path may be relative to a folder that the host then leaves.
const std::filesystem::path own_folder = library_folder();

}  // namespace

std::filesystem::path companion_path(const char* name) { return own_folder / name; }

}  // namespace opdiff
