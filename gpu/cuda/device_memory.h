#pragma once

// The GPU's buffers, and what the host knows of their contents. Nothing is copied twice in either
// direction while the first copy lasts.

#include <map>
#include <memory>

#include "gpu/cuda/module_api.h"
#include "tensor/backend.h"

namespace opdiff::cuda {

// Throws LimitError or DeviceError, unless the status is ok.
void check(const Module& module, Status status, int64_t capacity);

class DeviceMemory {
 public:
  // `host` lends the memory that downloads land in. Weights may stay in half of `capacity`.
  DeviceMemory(const Module& module, Context* context, Backend& host, int64_t capacity);
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory();

  std::shared_ptr<std::byte> allocate(int64_t bytes);
  std::shared_ptr<std::byte> upload(std::shared_ptr<const std::byte> host, int64_t bytes);
  std::shared_ptr<const std::byte> download(const std::byte* data, int64_t bytes);

  // Before a kernel writes into a buffer that may have been read.
  void forget_contents(const std::byte* data);
  // Frees the weights that no tensor is using. False if there were none.
  bool evict_weights();

 private:
  struct Block {
    int64_t bytes;
    std::weak_ptr<const std::byte> copy;    // on the host
    std::shared_ptr<const std::byte> kept;  // that copy, unless the block is to end with it
  };
  struct Resident {
    std::weak_ptr<const std::byte> source;
    std::shared_ptr<std::byte> data;
  };

  std::pair<const std::byte* const, Block>& block_of(const std::byte* data);
  template <class Test>
  bool drop_residents(Test is_spare);
  bool has_room_to_stay(int64_t bytes);

  const Module* module_;
  Context* context_;
  Backend* host_;
  int64_t capacity_;
  std::map<const std::byte*, Block> blocks_;
  std::map<std::pair<const std::byte*, int64_t>, Resident> residents_;  // by source and size
  int64_t resident_bytes_ = 0;
  size_t next_sweep_ = 0;
};

}  // namespace opdiff::cuda
