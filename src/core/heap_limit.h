#pragma once

// Tensors come from a pool, which knows its limit. But an op also builds tables of indices and
// sizes, as large as a file tells it to, and those come from the heap.

#include <cstdint>
#include <new>

namespace opdiff {

struct HeapRefusal : std::bad_alloc {
  explicit HeapRefusal(uint64_t bytes) : bytes(bytes) {}

  uint64_t bytes;
};

// While it lives, opdiff's own code on this thread gets HeapRefusal for more than `bytes` at once.
class HeapLimit {
 public:
  explicit HeapLimit(int64_t bytes);
  ~HeapLimit();
  HeapLimit(const HeapLimit&) = delete;
  HeapLimit& operator=(const HeapLimit&) = delete;

 private:
  uint64_t outer_;
};

}  // namespace opdiff
