#include "core/file_mapping.h"

#include <sys/mman.h>

#include <algorithm>

namespace opdiff {

void FileMapping::operator()(const std::byte* /*data*/) const { munmap(begin, size); }

void release_pages(const std::shared_ptr<const std::byte>& data, int64_t bytes) {
  const auto* mapping = std::get_deleter<FileMapping>(data);
  if (mapping == nullptr) return;
  // Touching one byte may map this much of the file around it.
  constexpr size_t neighbourhood = size_t{2} << 20;
  const size_t offset = data.get() - mapping->begin;
  const size_t first = offset / neighbourhood * neighbourhood;
  const size_t end = ((offset + bytes) / neighbourhood + 1) * neighbourhood;
  madvise(mapping->begin + first, std::min(end, mapping->size) - first, MADV_DONTNEED);
}

}  // namespace opdiff
