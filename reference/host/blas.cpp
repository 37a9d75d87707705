#include "reference/host/blas.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <vector>

#include "core/error.h"
#include "core/text.h"

extern "C" {
void* blas_memory_alloc(int position);
void blas_memory_free(void* buffer);
}

namespace opdiff::host {

// OpenBLAS asks this as it loads, through the linker's --wrap, and so starts no threads. They would
// compete with ours, and its results vary with their number.
extern "C" int __wrap_openblas_num_threads_env() { return 1; }

int reserve_blas_buffers(int threads) {
  constexpr int64_t buffer_bytes = int64_t{129} << 20;
  rlimit space{};
  if (getrlimit(RLIMIT_AS, &space) != 0 || space.rlim_cur == RLIM_INFINITY) return threads;
  // The tensors need room too.
  const int64_t wanted =
      std::clamp<int64_t>(static_cast<int64_t>(space.rlim_cur / 4) / buffer_bytes, 1, threads);
  std::vector<void*> buffers;
  while (std::ssize(buffers) < wanted) {
    void* room = mmap(nullptr, buffer_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) break;
    munmap(room, buffer_bytes);
    buffers.push_back(blas_memory_alloc(0));
  }
  for (void* buffer : buffers) blas_memory_free(buffer);
  if (!buffers.empty()) return static_cast<int>(buffers.size());
  throw LimitError(
      "OpenBLAS needs {} of address space, and the limit of {} (ulimit -v) does not leave that",
      byte_count(buffer_bytes), byte_count(static_cast<int64_t>(space.rlim_cur)));
}

}  // namespace opdiff::host
