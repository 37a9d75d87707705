#include "core/heap_limit.h"

#include <algorithm>
#include <utility>

namespace opdiff {
namespace {

// Names and messages must fit however full the pool is.
constexpr int64_t least_heap_limit = int64_t{1} << 20;

thread_local uint64_t heap_limit = UINT64_MAX;

}  // namespace

HeapLimit::HeapLimit(int64_t bytes)
    : outer_(std::exchange(heap_limit, std::max(bytes, least_heap_limit))) {}

HeapLimit::~HeapLimit() { heap_limit = outer_; }

// The linker's --wrap sends this library's own calls of operator new here, and no one else's.
void* real_new(size_t bytes) asm("__real__Znwm");
void* limited_new(size_t bytes) asm("__wrap__Znwm");

void* limited_new(size_t bytes) {
  if (bytes > heap_limit) throw HeapRefusal(bytes);
  return real_new(bytes);
}

}  // namespace opdiff
