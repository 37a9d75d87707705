#pragma once

// NumPy's format for one array:
// https://numpy.org/doc/stable/reference/generated/numpy.lib.format.html

#include <string>

#include "core/error.h"
#include "io/mapped_file.h"
#include "tensor/array.h"

namespace opdiff::io {

// An array holds something else than a tensor, such as text or None.
class NoNumbers : public InputError {
 public:
  using InputError::InputError;
};

bool is_npy(const Bytes& bytes);

// `label` names the file in errors.
Array parse_npy(const Bytes& bytes, const std::string& label);

// From its first bytes alone: throws InputError unless a sound file of `size` bytes begins so.
void check_npy_size(std::string_view start, size_t size, const std::string& label);

std::string format_npy(const Array& array);

}  // namespace opdiff::io
