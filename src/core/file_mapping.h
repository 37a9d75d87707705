#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace opdiff {

// Owns a read-only mapping of a file, as the deleter of a shared pointer.
struct FileMapping {
  std::byte* begin;
  size_t size;

  void operator()(const std::byte* /*data*/) const;
};

// If these bytes are of a mapped file, the process gives up their pages, and so its memory does
// not grow with the file. They stay valid: the system reads them in again when they are touched.
void release_pages(const std::shared_ptr<const std::byte>& data, int64_t bytes);

}  // namespace opdiff
