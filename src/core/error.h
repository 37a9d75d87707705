#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>
#include "opdiff/error.h"

namespace opdiff {

// A format whose arguments are checked at compile time.
template <class... Args>
struct ErrorMessage {
  consteval ErrorMessage(const char* text) : format(text) {}
  fmt::format_string<Args...> format;
};

template <class... Args>
Error::Error(std::type_identity_t<ErrorMessage<Args...>> message, Args&&... args)
    : std::runtime_error(fmt::format(message.format, std::forward<Args>(args)...)) {}

// To a caller of the library, those below are plain Errors.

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
