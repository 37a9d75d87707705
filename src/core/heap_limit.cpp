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
extern "C" void* __real__Znwm(size_t bytes);

extern "C" void* __wrap__Znwm(size_t bytes) {
  if (bytes > heap_limit) throw HeapRefusal(bytes);
  return __real__Znwm(bytes);
}

}  // namespace opdiff
