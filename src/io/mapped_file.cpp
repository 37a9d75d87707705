#include "io/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "core/error.h"
#include "core/file_mapping.h"

namespace opdiff::io {
namespace {

constexpr size_t most_piped_bytes = size_t{1} << 31;

}  // namespace

Bytes own_bytes(std::string text) {
  const auto owner = std::make_shared<std::string>(std::move(text));
  return {{owner, reinterpret_cast<const std::byte*>(owner->data())}, owner->size()};
}

Bytes map_open_file(FILE* file, const std::string& path) {
  const auto refuse = [&](std::string_view cause) {
    throw InputError("cannot read {}: {}", path, cause);
  };
  struct stat status{};
  if (file == nullptr || fstat(fileno(file), &status) != 0) refuse(std::strerror(errno));
  if (S_ISDIR(status.st_mode)) refuse("it is a folder");
  if (S_ISFIFO(status.st_mode)) {
    std::string text;
    std::array<char, 65536> piece{};
    while (std::feof(file) == 0 && std::ferror(file) == 0) {
      text.append(piece.data(), std::fread(piece.data(), 1, piece.size(), file));
      if (text.size() > most_piped_bytes)
        refuse("a pipe may give at most 2 GiB; save it to a file");
    }
    return own_bytes(std::move(text));
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return own_bytes({});
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
  if (data == MAP_FAILED) refuse(std::strerror(errno));
  const FileMapping mapping{static_cast<std::byte*>(data), size};
  return {{mapping.begin, mapping}, size};
}

Bytes map_file(const std::filesystem::path& path) {
  const auto close = [](FILE* open) { std::fclose(open); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
  return map_open_file(file.get(), path);
}

}  // namespace opdiff::io
