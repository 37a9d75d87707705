#include "reference/host/host_backend.h"

namespace opdiff::host {

HostBackend::HostBackend(ThreadPool& threads, MemoryPool& memory)
    : threads_(&threads), memory_(&memory) {}

std::shared_ptr<std::byte> HostBackend::allocate(int64_t bytes) { return memory_->allocate(bytes); }

std::shared_ptr<std::byte> HostBackend::upload(std::shared_ptr<const std::byte> host,
                                               int64_t /*bytes*/) {
  return std::const_pointer_cast<std::byte>(host);
}

std::shared_ptr<const std::byte> HostBackend::download(std::shared_ptr<std::byte> data,
                                                       int64_t /*bytes*/) {
  return data;
}

}  // namespace opdiff::host
