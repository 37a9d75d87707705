#include "core/thread_pool.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <stdexcept>

namespace opdiff::test {
namespace {

// The counters are plain, so that ThreadSanitizer sees any hole in the pool's own ordering.
TEST_CASE("the thread pool runs each task once, and is done when it returns") {
  for (const int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (int64_t round = 0; round < 500; ++round) {
      std::vector<int> visits(round % 97);
      pool.split(std::ssize(visits), round % 5, [&](int64_t begin, int64_t end) {
        for (; begin < end; ++begin) ++visits[begin];
      });
      REQUIRE(std::ranges::count(visits, 1) == std::ssize(visits));
    }
  }
}

TEST_CASE("the thread pool hands a task's exception to the caller, and goes on") {
  ThreadPool pool(4);
  for (int64_t failing = 0; failing < 50; ++failing) {
    const auto task = [&](int64_t index) {
      if (index == failing) throw std::runtime_error("planted");
    };
    CHECK_THROWS_WITH(pool.run(50, task), "planted");
  }
}

}  // namespace
}  // namespace opdiff::test
