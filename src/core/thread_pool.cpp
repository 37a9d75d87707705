#include "core/thread_pool.h"

#include <algorithm>
#include <utility>

#include "core/shape.h"

namespace opdiff {
namespace {

// Primitives follow each other within microseconds, and waking a sleeper takes far longer.
template <class Condition>
void spin_until(Condition done) {
  for (int turn = 0; turn < 2000 && !done(); ++turn) std::this_thread::yield();
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  for (int index = 1; index < threads; ++index) workers_.emplace_back([this] { serve(); });
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    ++generation_;
  }
  started_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(int64_t count, const std::function<void(int64_t)>& task) {
  if (count <= 1 || workers_.empty()) {
    for (int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  std::unique_lock lock(mutex_);
  task_ = &task;
  count_ = count;
  next_ = 0;
  ++generation_;
  lock.unlock();
  started_.notify_all();
  take_tasks();

  spin_until([&] { return busy_ == 0; });
  lock.lock();
  finished_.wait(lock, [&] { return busy_ == 0; });
  task_ = nullptr;
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::split(int64_t size, int64_t grain,
                       const std::function<void(int64_t, int64_t)>& task) {
  grain = std::max<int64_t>(grain, 1);
  run(ceil_div(size, grain),
      [&](int64_t piece) { task(piece * grain, std::min(size, (piece + 1) * grain)); });
}

void ThreadPool::serve() {
  for (uint64_t seen = 0;;) {
    spin_until([&] { return generation_ != seen; });
    std::unique_lock lock(mutex_);
    started_.wait(lock, [&] { return generation_ != seen; });
    if (stopping_) return;
    seen = generation_;
    if (task_ == nullptr) continue;
    ++busy_;
    lock.unlock();
    take_tasks();
    lock.lock();
    if (--busy_ == 0) finished_.notify_one();
  }
}

void ThreadPool::take_tasks() {
  try {
    for (int64_t index = next_++; index < count_; index = next_++) (*task_)(index);
  } catch (...) {
    const std::lock_guard lock(mutex_);
    failure_ = std::current_exception();
  }
}

}  // namespace opdiff
