#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace opdiff {

// Callers cut their work by its shape alone, so no result depends on the number of threads.
class ThreadPool {
 public:
  // `threads` counts the caller's own.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  // Runs task(0) to task(count - 1) and waits for them. A task must not use the pool.
  void run(int64_t count, const std::function<void(int64_t)>& task);

  // Runs task(begin, end) over [0, size) in pieces of `grain`.
  void split(int64_t size, int64_t grain, const std::function<void(int64_t, int64_t)>& task);

 private:
  void serve();
  void take_tasks();

  std::mutex mutex_;
  std::condition_variable started_;
  std::condition_variable finished_;
  const std::function<void(int64_t)>* task_ = nullptr;
  int64_t count_ = 0;
  std::atomic<int64_t> next_ = 0;
  std::atomic<uint64_t> generation_ = 0;
  std::atomic<int> busy_ = 0;
  bool stopping_ = false;
  std::exception_ptr failure_;
  std::vector<std::thread> workers_;
};

}  // namespace opdiff
