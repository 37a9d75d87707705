#pragma once

// All the calls that read with the HDF5 library. It crashes on some damaged files, so these run in
// a child process, and give plain bytes.

#include "io/hdf5/hdf5.h"
#include "io/hdf5/isolation.h"

namespace opdiff::io {

// A CBOR array with a map for each dataset: `name`, and then `problem`, or `texts`, or `dtype`,
// `shape` and, if its bytes can be used where they lie, `offset`.
void list_hdf5(const std::string& path, size_t file_size, const Emit& emit);

// Their elements, each padded to a multiple of `unpacked_alignment`.
void unpack_hdf5(const std::string& path, const Texts& datasets, const Emit& emit);

constexpr int64_t unpacked_alignment = 64;

}  // namespace opdiff::io
