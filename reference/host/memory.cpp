#include "reference/host/memory.h"

#include <sys/mman.h>

#include <algorithm>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"

namespace opdiff::host {
namespace {

constexpr int64_t least_pooled = int64_t{128} << 10;
constexpr int64_t huge_page = int64_t{2} << 20;
constexpr int64_t spare_allowance = int64_t{256} << 20;

}  // namespace

MemoryPool::~MemoryPool() { shrink_spares_to(0); }

std::shared_ptr<std::byte> MemoryPool::allocate(int64_t bytes) {
  if (bytes > limit_ - lent_) {
    throw LimitError("it needs {} of memory with {} in use, and --max-memory is {}",
                     byte_count(bytes), byte_count(lent_), byte_count(limit_));
  }
  if (bytes < least_pooled) {
    lent_ += bytes;
    return {static_cast<std::byte*>(::operator new(bytes)), [this, bytes](std::byte* data) {
              lent_ -= bytes;
              ::operator delete(data);
            }};
  }
  const int64_t unit = bytes < huge_page ? least_pooled : huge_page;
  const int64_t capacity = ceil_div(bytes, unit) * unit;
  const auto spare = spares_.lower_bound(capacity);
  if (spare != spares_.end() && spare->first <= std::min(2 * capacity, limit_ - lent_)) {
    const auto [size, data] = *spare;
    spares_.erase(spare);
    spare_ -= size;
    return lend(data, size);
  }
  shrink_spares_to(std::min(std::max(lent_, spare_allowance), limit_ - lent_ - capacity));
  void* data = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw LimitError("the system refused {} of memory", byte_count(capacity));
  madvise(data, capacity, MADV_HUGEPAGE);
  return lend(static_cast<std::byte*>(data), capacity);
}

std::shared_ptr<std::byte> MemoryPool::lend(std::byte* data, int64_t capacity) {
  lent_ += capacity;
  return {data, [this, capacity](std::byte* returned) {
            lent_ -= capacity;
            spare_ += capacity;
            // In front of its equals: the buffer used last is the likeliest to be in the cache.
            spares_.emplace_hint(spares_.lower_bound(capacity), capacity, returned);
          }};
}

void MemoryPool::shrink_spares_to(int64_t bytes) {
  while (spare_ > bytes && !spares_.empty()) {
    const auto largest = std::prev(spares_.end());
    munmap(largest->second, largest->first);
    spare_ -= largest->first;
    spares_.erase(largest);
  }
}

}  // namespace opdiff::host
