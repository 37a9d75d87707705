#pragma once

// A zip archive of .npy files, as numpy.savez writes it.

#include <string>

#include "io/mapped_file.h"
#include "tensor/named_array.h"

namespace opdiff::io {

bool is_zip(const Bytes& bytes);

// Refuses to unpack more than `most_bytes`.
NamedArrays parse_npz(const Bytes& bytes, const std::string& label, int64_t most_bytes);

std::string format_npz(const NamedArrays& arrays);

}  // namespace opdiff::io
