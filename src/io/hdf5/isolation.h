#pragma once

// For a library that crashes or spins on a damaged file.

#include <functional>
#include <string_view>

#include "io/mapped_file.h"

namespace opdiff::io {

using Emit = std::function<void(std::string_view)>;

struct Allowance {
  int64_t seconds;  // of the CPU
  int64_t bytes;
};

// Runs `work` in a child process, and gives the bytes that it emitted. InputError and LimitError
// come through; if the child dies or passes its allowance, InputError carries `failure`.
Bytes run_isolated(const std::function<void(const Emit&)>& work, Allowance allowance,
                   const std::string& failure);

}  // namespace opdiff::io
