#pragma once

#include <string>

#include "io/mapped_file.h"
#include "tensor/named_array.h"

namespace opdiff::io {

// Whether it begins like .npy, .npz, HDF5 or safetensors.
bool holds_one_set(const Bytes& bytes);

// Reads such a file, whose content is `bytes`. Refuses to unpack more than `most_bytes`.
NamedArrays read_tensors(const std::string& path, const Bytes& bytes, int64_t most_bytes);

}  // namespace opdiff::io
