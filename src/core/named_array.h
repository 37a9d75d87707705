#pragma once

#include <string>
#include <vector>

#include "core/array.h"

namespace opdiff {

struct NamedArray {
  std::string name;  // empty if the file gives none
  Array array;
  bool is_path = false;  // in HDF5 or in a folder, where "/x" and "x" are one place
};

using NamedArrays = std::vector<NamedArray>;

}  // namespace opdiff
