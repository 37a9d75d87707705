#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace opdiff {

class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)) {}
};

// A file or a flag is at fault.
class InputError : public Error {
 public:
  using Error::Error;
};

// An op cannot work on the tensors that it got. The executor adds the node and its inputs.
class OpError : public Error {
 public:
  using Error::Error;
};

// The model is valid, but uses something that opdiff lacks.
class UnsupportedError : public Error {
 public:
  using Error::Error;
};

// A GPU is missing or has failed, and nothing more can run on it.
class DeviceError : public Error {
 public:
  using Error::Error;
};

// The run would pass a limit that the user can raise.
class LimitError : public Error {
 public:
  using Error::Error;
};

}  // namespace opdiff
