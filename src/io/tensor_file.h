#pragma once

#include <filesystem>

#include "core/named_array.h"

namespace opdiff::io {

// Tells the format by the file's content. Refuses to unpack more than `most_bytes`.
NamedArrays read_tensors(const std::filesystem::path& path, int64_t most_bytes);

}  // namespace opdiff::io
