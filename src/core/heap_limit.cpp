#include "core/heap_limit.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

namespace opdiff {
namespace {

// Names and messages must fit however full the pool is.
constexpr int64_t least_heap_limit = int64_t{1} << 20;

// operator new has no way but a global to reach it.
std::atomic<uint64_t> heap_limit = UINT64_MAX;

}  // namespace

HeapLimit::HeapLimit(int64_t bytes)
    : outer_(heap_limit.exchange(std::max(bytes, least_heap_limit), std::memory_order_relaxed)) {}

HeapLimit::~HeapLimit() { heap_limit.store(outer_, std::memory_order_relaxed); }

}  // namespace opdiff

// They stay out of line, or a compiler takes malloc and delete for a mismatched pair.
// NOLINTBEGIN(cppcoreguidelines-no-malloc)
[[gnu::noinline]] void* operator new(size_t bytes) {
  if (bytes > opdiff::heap_limit.load(std::memory_order_relaxed)) throw opdiff::HeapRefusal(bytes);
  void* data = std::malloc(std::max<size_t>(bytes, 1));
  if (data == nullptr) throw std::bad_alloc();
  return data;
}

[[gnu::noinline]] void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  return std::malloc(std::max<size_t>(bytes, 1));
}

[[gnu::noinline]] void operator delete(void* data) noexcept { std::free(data); }
[[gnu::noinline]] void operator delete(void* data, size_t) noexcept { std::free(data); }
// NOLINTEND(cppcoreguidelines-no-malloc)
