#pragma once

#include "core/thread_pool.h"
#include "reference/host/memory.h"
#include "tensor/large/host_kernels.h"

namespace opdiff::host {

// The primitives on the CPU. The reference and the emulated target both build on it.
class HostBackend : public Backend, public HostKernels {
 public:
  HostBackend(ThreadPool& threads, MemoryPool& memory);

  std::shared_ptr<std::byte> allocate(int64_t bytes) override;
  int64_t room() const override { return memory_->room(); }
  std::shared_ptr<std::byte> upload(std::shared_ptr<const std::byte> host, int64_t bytes) override;
  std::shared_ptr<const std::byte> download(std::shared_ptr<std::byte> data,
                                            int64_t bytes) override;

  void unary(Unary op, View x, View out) override;
  void binary(Binary op, View a, View b, View out) override;
  void select(View condition, View a, View b, View out) override;
  void cast(View x, View out) override;
  RangeLoss round(Rounding rounding, View x, View out) override;
  void copy(View x, View out) override;
  void gather(View x, View indices, View out) override;
  void scatter(std::optional<Reduce> fold, View updates, View indices, View out) override;
  void reduce(Reduce op, View x, View out) override;
  void scan(Reduce op, View x, View out) override;
  void matmul(View a, View b, View out) override;
  void unfold(const Window& window, int64_t first_column, double fill, View x, View out) override;

  bool multiply_stored(Stored a, Stored b, View out) override;
  bool convolve_channels(const Window& window, View images, View filters, View offsets,
                         View out) override;
  void pack(View x, View out) override;

 protected:
  // Whether the running op's products are ordinary sums in the type of their result.
  virtual bool has_plain_products() const { return true; }
  ThreadPool& threads() const { return *threads_; }

 private:
  ThreadPool* threads_;
  MemoryPool* memory_;
};

}  // namespace opdiff::host
