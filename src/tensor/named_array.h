#pragma once

#include <string>
#include <vector>

#include "core/error.h"
#include "tensor/array.h"

namespace opdiff {

struct NamedArray {
  std::string name;  // empty if the file gives none
  Array array;
  bool is_path = false;  // in HDF5 or in a folder, where "/x" and "x" are one place
  // Why it is no tensor, as a file name beside the tensors is not. Its array is then empty.
  std::string unusable;

  // For a caller that needs this very entry. Throws InputError.
  const Array& required() const {
    if (!unusable.empty()) throw InputError("{}", unusable);
    return array;
  }
};

inline NamedArray unusable_entry(std::string name, std::string reason) {
  return {std::move(name), make_array<float>({0}, {}), false, std::move(reason)};
}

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
