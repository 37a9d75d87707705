#pragma once

// What the reader and the writer share.

#include <hdf5.h>

#include "io/hdf5/hdf5.h"

namespace opdiff::io {

// Stops the library from printing its errors, and from loading code that a file asks for.
void set_up_hdf5();

// The library's own words for its latest failure.
std::string hdf5_failure();

// As h5py has it, little-endian.
Hdf5Handle hdf5_type(DType dtype);

// UTF-8 of any length.
Hdf5Handle hdf5_text_type();

}  // namespace opdiff::io
