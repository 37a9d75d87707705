#pragma once

#include <cstddef>
#include <string_view>

namespace standin {

// Whether OPDIFF_STANDIN_FAULT names this fault.
bool has_fault(std::string_view name);

// Whether these bytes lie within one allocation.
bool on_device(const void* data, size_t bytes);

// Device memory can be touched only while one of these exists. At any other time the host crashes
// on it, as it would on a real GPU's.
class DeviceAccess {
 public:
  DeviceAccess();
  ~DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
};

}  // namespace standin
