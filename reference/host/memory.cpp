#include "reference/host/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"

namespace opdiff::host {
namespace {

constexpr int64_t least_pooled = int64_t{128} << 10;
constexpr int64_t huge_page = int64_t{2} << 20;
constexpr int64_t spare_allowance = int64_t{256} << 20;

}  // namespace

struct MemoryPool::Stock {
  std::atomic<int64_t> lent = 0;
  std::mutex mutex;  // for what follows
  int64_t spare = 0;
  std::multimap<int64_t, std::byte*> spares;
  bool has_pool = true;

  void shrink_spares_to(int64_t bytes) {
    while (spare > bytes && !spares.empty()) {
      const auto largest = std::prev(spares.end());
      munmap(largest->second, largest->first);
      spare -= largest->first;
      spares.erase(largest);
    }
  }

  void take_back(std::byte* data, int64_t capacity) {
    const std::lock_guard lock(mutex);
    lent -= capacity;
    spare += capacity;
    // In front of its equals: the buffer used last is the likeliest to be in the cache.
    spares.emplace_hint(spares.lower_bound(capacity), capacity, data);
    if (!has_pool) shrink_spares_to(0);
  }
};

MemoryPool::MemoryPool(int64_t limit) : limit_(limit), stock_(std::make_shared<Stock>()) {}

MemoryPool::~MemoryPool() {
  const std::lock_guard lock(stock_->mutex);
  stock_->has_pool = false;
  stock_->shrink_spares_to(0);
}

int64_t MemoryPool::room() const { return limit_ - stock_->lent; }

std::shared_ptr<std::byte> MemoryPool::allocate(int64_t bytes) {
  Stock& stock = *stock_;
  const int64_t lent = stock.lent;
  if (bytes > limit_ - lent) {
    throw LimitError("it needs {} of memory with {} in use, and --max-memory is {}",
                     byte_count(bytes), byte_count(lent), byte_count(limit_));
  }
  if (bytes < least_pooled) {
    stock.lent += bytes;
    return {static_cast<std::byte*>(::operator new(bytes)),
            [owner = stock_, bytes](std::byte* data) {
              owner->lent -= bytes;
              ::operator delete(data);
            }};
  }
  const int64_t unit = bytes < huge_page ? least_pooled : huge_page;
  const int64_t capacity = ceil_div(bytes, unit) * unit;
  std::unique_lock lock(stock.mutex);
  const auto spare = stock.spares.lower_bound(capacity);
  if (spare != stock.spares.end() && spare->first <= std::min(2 * capacity, limit_ - lent)) {
    const auto [size, data] = *spare;
    stock.spares.erase(spare);
    stock.spare -= size;
    lock.unlock();
    return lend(data, size);
  }
  stock.shrink_spares_to(std::min(std::max(lent, spare_allowance), limit_ - lent - capacity));
  lock.unlock();
  void* data = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw LimitError("the system refused {} of memory", byte_count(capacity));
  madvise(data, capacity, MADV_HUGEPAGE);
  return lend(static_cast<std::byte*>(data), capacity);
}

std::shared_ptr<std::byte> MemoryPool::lend(std::byte* data, int64_t capacity) {
  stock_->lent += capacity;
  return {data, [owner = stock_, capacity](std::byte* returned) {
            owner->take_back(returned, capacity);
          }};
}

}  // namespace opdiff::host
