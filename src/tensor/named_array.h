#pragma once

#include <string>
#include <vector>

#include "tensor/array.h"

namespace opdiff {

struct NamedArray {
  std::string name;  // empty if the file gives none
  Array array;
  bool is_path = false;  // in HDF5 or in a folder, where "/x" and "x" are one place
};

using NamedArrays = std::vector<NamedArray>;

// A sequence goes as its items, NAME[0] and on; one with none goes as an empty array.
inline NamedArrays as_named(const std::string& name, const Array& array) {
  if (!array.items || array.items->empty()) return {{name, array}};
  NamedArrays named;
  for (const Array& item : *array.items)
    named.push_back({name + '[' + std::to_string(named.size()) + ']', item});
  return named;
}

}  // namespace opdiff
