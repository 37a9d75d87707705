#pragma once

#include <string>

#include "hdf5_helper/library.h"

namespace opdiff::io {

// A new file. Everything here throws InputError, in which `label` names it.
class Hdf5File {
 public:
  Hdf5File(const std::string& path, std::string label);

  // Gives the offset at which the elements belong.
  int64_t reserve(const std::string& name, DType dtype, const Shape& shape);
  void write(const std::string& name, const Texts& texts, const Shape& shape);
  void close();

 private:
  hid_t create(const std::string& name, hid_t type, const Shape& shape, hid_t properties);
  void check(bool sound) const;

  std::string label_;
  Hdf5Handle file_;
};

}  // namespace opdiff::io
