#pragma once

#include <string>
#include <vector>

#include "core/array.h"

namespace opdiff {

struct NamedArray {
  std::string name;  // empty if the file gives none
  Array array;
};

using NamedArrays = std::vector<NamedArray>;

}  // namespace opdiff
