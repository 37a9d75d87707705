#include "reference/host/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <ranges>
#include <thread>
#include <vector>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "reference/host/spill.h"

namespace opdiff::host {
namespace {

constexpr int64_t least_pooled = int64_t{128} << 10;
constexpr int64_t unit = int64_t{64} << 10;
// How far the spares may take the pool past the most that it has lent.
constexpr int64_t slack = int64_t{32} << 20;
// Beyond this many times the limit, the disk would set the pace.
constexpr int64_t spill_factor = 3;

// At that very place, or anywhere if it is null. Gives null if the system refuses.
std::byte* map_pages(std::byte* place, int64_t bytes) {
  void* data = mmap(place, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  if (place != nullptr && data != place) {
    munmap(data, bytes);
    return nullptr;
  }
  madvise(data, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(data);
}

}  // namespace

struct MemoryPool::Stock {
  struct Loan {
    std::byte* data;
    int64_t capacity;
    // Only this thread knows that nothing is writing to it.
    std::thread::id borrower;
    bool is_spilled = false;
  };

  std::atomic<int64_t> lent = 0;  // and not spilled
  std::atomic<int64_t> most_spilled = 0;
  std::mutex mutex;  // for what follows
  int64_t most_lent = 0;
  int64_t spare = 0;
  int64_t spilled = 0;
  std::map<std::byte*, int64_t> spares;
  std::map<int64_t, Loan> loans;  // oldest first
  int64_t next_loan = 0;
  bool has_pool = true;

  void shrink_spares_to(int64_t bytes) {
    while (spare > bytes && !spares.empty()) {
      const auto smallest = std::ranges::min_element(spares, {}, [](auto& x) { return x.second; });
      munmap(smallest->first, smallest->second);
      spare -= smallest->second;
      spares.erase(smallest);
    }
  }

  // From the smallest spare that is large enough; null if none is.
  std::byte* take_spare(int64_t capacity) {
    const auto best = std::ranges::min_element(
        spares, {}, [&](auto& x) { return x.second < capacity ? INT64_MAX : x.second; });
    if (best == spares.end() || best->second < capacity) return nullptr;
    const auto [data, size] = *best;
    spares.erase(best);
    if (size > capacity) spares[data + capacity] = size - capacity;
    spare -= capacity;
    return data;
  }

  // The largest spare that has free addresses just below it, made as large as this; else null.
  std::byte* grow_spare(int64_t capacity) {
    std::vector<std::pair<std::byte*, int64_t>> by_size(spares.begin(), spares.end());
    std::ranges::sort(by_size, std::greater(), [](auto& x) { return x.second; });
    for (const auto& [data, size] : by_size | std::views::take(4)) {
      std::byte* start = map_pages(data - (capacity - size), capacity - size);
      if (start == nullptr) continue;
      spares.erase(data);
      spare -= size;
      return start;
    }
    return nullptr;
  }

  void take_back(int64_t number) {
    const std::lock_guard lock(mutex);
    const Loan loan = loans.extract(number).mapped();
    if (loan.is_spilled) {
      spilled -= loan.capacity;
      munmap(loan.data, loan.capacity);
      return;
    }
    lent -= loan.capacity;
    spare += loan.capacity;
    const auto added = spares.emplace(loan.data, loan.capacity).first;
    join_with_next(added);
    if (added != spares.begin()) join_with_next(std::prev(added));
    if (!has_pool) shrink_spares_to(0);
  }

  void join_with_next(std::map<std::byte*, int64_t>::iterator first) {
    const auto next = std::next(first);
    if (next == spares.end() || first->first + first->second != next->first) return;
    first->second += next->second;
    spares.erase(next);
  }

  // The oldest go first: they are those that a replay keeps, or that a late op will read.
  void spill_until(int64_t most_in_memory, int64_t limit) {
    for (auto& [number, loan] : loans) {
      if (loan.is_spilled) madvise(loan.data, loan.capacity, MADV_DONTNEED);
      if (lent <= most_in_memory || loan.is_spilled ||
          loan.borrower != std::this_thread::get_id() ||
          (spilled + loan.capacity) / spill_factor > limit ||
          !move_to_disk(loan.data, loan.capacity))
        continue;
      loan.is_spilled = true;
      lent -= loan.capacity;
      spilled += loan.capacity;
      most_spilled = std::max<int64_t>(most_spilled, spilled);
    }
  }
};

MemoryPool::MemoryPool(int64_t limit) : limit_(limit), stock_(std::make_shared<Stock>()) {}

MemoryPool::~MemoryPool() {
  const std::lock_guard lock(stock_->mutex);
  stock_->has_pool = false;
  stock_->shrink_spares_to(0);
}

// A pool that spills is always nearly full, and the ops' own tables must still fit.
int64_t MemoryPool::room() const { return std::max(limit_ - stock_->lent, limit_ / 8); }

int64_t MemoryPool::most_spilled() const { return stock_->most_spilled; }

std::shared_ptr<std::byte> MemoryPool::allocate(int64_t bytes) {
  Stock& stock = *stock_;
  if (bytes > limit_ - stock.lent && bytes <= limit_) {
    const std::lock_guard lock(stock.mutex);
    stock.spill_until(limit_ - bytes, limit_);
  }
  const int64_t lent = stock.lent;
  if (bytes > limit_ - lent) {
    throw LimitError("it needs {} of memory with {} in use, and --max-memory is {}",
                     byte_count(bytes), byte_count(lent), byte_count(limit_));
  }
  if (bytes >= least_pooled) return lend(ceil_div(bytes, unit) * unit);
  stock.lent += bytes;
  return {static_cast<std::byte*>(::operator new(bytes)), [owner = stock_, bytes](std::byte* data) {
            owner->lent -= bytes;
            ::operator delete(data);
          }};
}

std::shared_ptr<std::byte> MemoryPool::lend(int64_t capacity) {
  Stock& stock = *stock_;
  std::unique_lock lock(stock.mutex);
  const int64_t needed = stock.lent + capacity;
  std::byte* data = stock.take_spare(capacity);
  if (data == nullptr) {
    data = stock.grow_spare(capacity);
    stock.shrink_spares_to(std::min(std::max(stock.most_lent, needed) + slack, limit_) - needed);
  }
  if (data == nullptr) data = map_pages(nullptr, capacity);
  if (data == nullptr) throw LimitError("the system refused {} of memory", byte_count(capacity));
  stock.most_lent = std::max(stock.most_lent, needed);
  stock.lent += capacity;
  const int64_t number = stock.next_loan++;
  stock.loans[number] = {data, capacity, std::this_thread::get_id()};
  lock.unlock();
  return {data, [owner = stock_, number](std::byte*) { owner->take_back(number); }};
}

}  // namespace opdiff::host
