#pragma once

// NumPy's format for one array:
// https://numpy.org/doc/stable/reference/generated/numpy.lib.format.html

#include <string>

#include "core/array.h"
#include "io/mapped_file.h"

namespace opdiff::io {

bool is_npy(const Bytes& bytes);

// `label` names the file in errors.
Array parse_npy(const Bytes& bytes, const std::string& label);

std::string format_npy(const Array& array);

}  // namespace opdiff::io
