#pragma once

// What reading and writing share.

#include <hdf5.h>

#include <utility>
#include "io/hdf5/hdf5.h"

namespace opdiff::io {

// Closes an object of the library.
class Hdf5Handle {
 public:
  explicit Hdf5Handle(hid_t id) : id_(id) {}
  ~Hdf5Handle();
  Hdf5Handle(const Hdf5Handle&) = delete;
  Hdf5Handle& operator=(const Hdf5Handle&) = delete;

  operator hid_t() const { return id_; }
  hid_t release() { return std::exchange(id_, -1); }

 private:
  hid_t id_;
};

// Stops the library from printing its errors, and from loading code that a file asks for.
void set_up_hdf5();

// The library's own words for its latest failure.
std::string hdf5_failure();

// As h5py has it, little-endian.
Hdf5Handle hdf5_type(DType dtype);

// UTF-8 of any length.
Hdf5Handle hdf5_text_type();

}  // namespace opdiff::io
