#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace opdiff::host {

// Hands out tensors' memory, up to a limit. Large buffers are reused, because the page faults of a
// fresh one cost more than most ops. A buffer may outlive the pool, and be freed on any thread.
class MemoryPool {
 public:
  explicit MemoryPool(int64_t limit);
  ~MemoryPool();
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;

  // Near the limit it moves older buffers to disk, where they stay valid. Throws LimitError if that
  // does not make room.
  std::shared_ptr<std::byte> allocate(int64_t bytes);
  int64_t room() const;
  // The most that was on disk at one time.
  int64_t most_spilled() const;

 private:
  struct Stock;
  std::shared_ptr<std::byte> lend(int64_t capacity);

  int64_t limit_;
  std::shared_ptr<Stock> stock_;
};

}  // namespace opdiff::host
