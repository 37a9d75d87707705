#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

namespace opdiff::host {

// Hands out tensors' memory, up to a limit. Large buffers are reused, because the page faults of a
// fresh one cost more than most ops. It must outlive its buffers, and serves one thread.
class MemoryPool {
 public:
  explicit MemoryPool(int64_t limit) : limit_(limit) {}
  ~MemoryPool();
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;

  // Throws LimitError before it would pass the limit.
  std::shared_ptr<std::byte> allocate(int64_t bytes);
  int64_t room() const { return limit_ - lent_; }

 private:
  std::shared_ptr<std::byte> lend(std::byte* data, int64_t capacity);
  void shrink_spares_to(int64_t bytes);

  int64_t limit_;
  int64_t lent_ = 0;
  int64_t spare_ = 0;
  std::multimap<int64_t, std::byte*> spares_;
};

}  // namespace opdiff::host
