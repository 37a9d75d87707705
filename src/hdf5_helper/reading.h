#pragma once

#include "io/hdf5/hdf5.h"
#include "io/hdf5/messages.h"

namespace opdiff::io {

// An array with a map for each dataset: `name`, and then `problem`, or `texts`, or `dtype`,
// `shape` and, if its bytes can be used where they lie, `offset`.
Message list_hdf5(const std::string& path, size_t file_size);

// Writes their elements to a descriptor, each padded to a multiple of `unpacked_alignment`.
void unpack_hdf5(const std::string& path, const Texts& datasets, int into);

}  // namespace opdiff::io
