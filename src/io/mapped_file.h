#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>

namespace opdiff::io {

// Read-only bytes, and a share in whatever keeps them alive.
struct Bytes {
  std::shared_ptr<const std::byte> data;
  size_t size = 0;

  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }
  std::shared_ptr<const std::byte> from(size_t offset) const { return {data, data.get() + offset}; }
};

Bytes own_bytes(std::string text);

// Maps a file, or reads it whole if it is a pipe. Throws InputError.
Bytes map_file(const std::filesystem::path& path);
// A file that is null has failed to open. `path` names it in errors.
Bytes map_open_file(FILE* file, const std::string& path);

}  // namespace opdiff::io
