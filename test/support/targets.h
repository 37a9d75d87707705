#pragma once

#include <functional>
#include <optional>
#include <string>

#include "api/devices.h"

namespace opdiff::test {

// Sets an environment variable for as long as it lives.
class Variable {
 public:
  Variable(std::string name, const std::string& value);
  ~Variable();
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

 private:
  std::string name_;
  std::optional<std::string> before_;
};

// While it lives, the CUDA target is the stand-in, with one of its faults or none.
struct StandIn {
  explicit StandIn(const std::string& fault = "");

  Variable module;
  Variable fault;
};

// Runs `body` with the stand-in as the CUDA target, and again with the GPU. It says so if there is
// no GPU. A bundle has no stand-in, and fails without a GPU.
void on_each_cuda(const std::function<void()>& body);

// The emulation, and then each CUDA target.
void on_each_backend(const std::function<void(api::Devices&, Backend&)>& body);

}  // namespace opdiff::test
