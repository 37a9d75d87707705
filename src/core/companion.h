#pragma once

#include <filesystem>

namespace opdiff {

// The path of a file that is installed beside the library.
std::filesystem::path companion_path(const char* name);

}  // namespace opdiff
