#pragma once

#include <stdexcept>
#include <type_traits>

namespace opdiff {

template <class... Args>
struct ErrorMessage;

// Its message is a sentence for the user. Names from the user's files are not yet escaped.
class Error : public std::runtime_error {
 public:
  // Only opdiff makes one.
  template <class... Args>
  explicit Error(std::type_identity_t<ErrorMessage<Args...>> message, Args&&... args);
};

// A file or an option is at fault.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace opdiff
