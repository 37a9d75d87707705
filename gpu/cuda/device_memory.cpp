#include "gpu/cuda/device_memory.h"

#include "core/error.h"
#include "core/text.h"

namespace opdiff::cuda {
namespace {

// Below this come the scalars and tables that ops make anew each time.
constexpr int64_t least_resident_bytes = 1024;

}  // namespace

void check(const Module& module, Status status, int64_t capacity) {
  if (status == Status::out_of_memory)
    throw LimitError("the GPU ran out of its {} of memory", byte_count(capacity));
  if (status != Status::ok) throw DeviceError("the GPU failed while {}", module.last_error());
}

DeviceMemory::DeviceMemory(const Module& module, Context* context, Backend& host, int64_t capacity)
    : module_(&module), context_(context), host_(&host), capacity_(capacity) {}

DeviceMemory::~DeviceMemory() { residents_.clear(); }

std::shared_ptr<std::byte> DeviceMemory::allocate(int64_t bytes) {
  void* data = nullptr;
  Status status = module_->allocate(context_, bytes, &data);
  if (status == Status::out_of_memory && evict_weights())
    status = module_->allocate(context_, bytes, &data);
  if (status == Status::out_of_memory) {
    throw LimitError("the GPU is out of memory: it has {}, and cannot spare {} more",
                     byte_count(capacity_), byte_count(bytes));
  }
  check(*module_, status, capacity_);
  std::shared_ptr<std::byte> owned(static_cast<std::byte*>(data), [this](std::byte* start) {
    blocks_.erase(start);
    module_->release(context_, start);
  });
  blocks_[owned.get()] = {bytes};
  return owned;
}

std::shared_ptr<std::byte> DeviceMemory::upload(std::shared_ptr<const std::byte> host,
                                                int64_t bytes) {
  const std::pair key(host.get(), bytes);
  if (const auto found = residents_.find(key); found != residents_.end()) {
    // An array never changes, but its address may serve another once it is gone.
    if (!found->second.source.expired()) return found->second.data;
    resident_bytes_ -= bytes;
    residents_.erase(found);
  }
  std::shared_ptr<std::byte> data = allocate(bytes);
  check(*module_, module_->upload(context_, host.get(), bytes, data.get()), capacity_);
  const bool stays =
      host.use_count() > 1 && bytes >= least_resident_bytes && has_room_to_stay(bytes);
  Block& block = blocks_.at(data.get());
  block.copy = host;
  if (stays) {
    residents_[key] = {host, data};
    resident_bytes_ += bytes;
  } else {
    block.kept = std::move(host);
  }
  return data;
}

std::shared_ptr<const std::byte> DeviceMemory::download(const std::byte* data, int64_t bytes) {
  if (bytes == 0) return host_->allocate(0);
  auto& [start, block] = block_of(data);
  if (const auto copy = block.copy.lock()) return {copy, copy.get() + (data - start)};
  std::shared_ptr<std::byte> host = host_->allocate(bytes);
  check(*module_, module_->download(context_, data, bytes, host.get()), capacity_);
  if (bytes == block.bytes) block.copy = block.kept = host;
  return host;
}

void DeviceMemory::forget_contents(const std::byte* data) {
  Block& block = block_of(data).second;
  block = {block.bytes};
}

bool DeviceMemory::evict_weights() {
  return drop_residents([](const Resident& x) { return x.data.use_count() == 1; });
}

std::pair<const std::byte* const, DeviceMemory::Block>& DeviceMemory::block_of(
    const std::byte* data) {
  return *std::prev(blocks_.upper_bound(data));
}

template <class Test>
bool DeviceMemory::drop_residents(Test is_spare) {
  const size_t dropped =
      std::erase_if(residents_, [&](const auto& entry) { return is_spare(entry.second); });
  resident_bytes_ = 0;
  for (const auto& entry : residents_) resident_bytes_ += entry.first.second;
  return dropped > 0;
}

// A run reads its weights in a cycle, so the first to come keep their place: evicting the oldest
// would lose each one just before its next use.
bool DeviceMemory::has_room_to_stay(int64_t bytes) {
  if (next_sweep_-- == 0) {
    drop_residents([](const Resident& x) { return x.source.expired(); });
    next_sweep_ = residents_.size() / 4;
  }
  return resident_bytes_ + bytes <= capacity_ / 2;
}

}  // namespace opdiff::cuda
