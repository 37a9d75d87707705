#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace opdiff {

// What a GPU's results may depend on.
struct DeviceInfo {
  int index = 0;
  std::string name;
  std::string capability;  // "9.0"
  int64_t memory = 0;
  std::string driver;  // the newest CUDA version that it serves
  std::string runtime;
  std::string cublas;
  std::string math_mode;
  std::map<std::string, std::string> environment;  // the variables that change arithmetic
};

}  // namespace opdiff
