#include "io/tensors/tensor_file.h"

#include "core/error.h"
#include "io/hdf5/hdf5.h"
#include "io/tensors/npy.h"
#include "io/tensors/npz.h"
#include "io/tensors/safetensors.h"

namespace opdiff::io {
namespace {

// numpy.savez calls its positional arguments arr_0, arr_1 and so on.
bool are_positional(const NamedArrays& arrays) {
  for (size_t index = 0; index < arrays.size(); ++index) {
    if (arrays[index].name != fmt::format("arr_{}", index)) return false;
  }
  return true;
}

NamedArrays read_plain_hdf5(const std::string& path, int64_t most_bytes) {
  const Hdf5Reader file(path, most_bytes);
  Texts names = file.datasets("");
  std::erase_if(names, [&](const std::string& name) { return !file.holds_numbers(name); });
  NamedArrays arrays;
  for (const Array& array : file.arrays(names))
    arrays.push_back({names[arrays.size()], array, true});
  return arrays;
}

}  // namespace

bool holds_one_set(const Bytes& bytes) {
  return is_npy(bytes) || is_zip(bytes) || is_hdf5(bytes) || is_safetensors(bytes);
}

NamedArrays read_tensors(const std::string& path, const Bytes& bytes, int64_t most_bytes) {
  if (is_npy(bytes)) return {{"", parse_npy(bytes, path)}};
  if (is_hdf5(bytes)) return read_plain_hdf5(path, most_bytes);
  if (!is_zip(bytes)) return parse_safetensors(bytes, path);
  NamedArrays arrays = parse_npz(bytes, path, most_bytes);
  if (are_positional(arrays)) {
    for (NamedArray& array : arrays) array.name.clear();
  }
  return arrays;
}

}  // namespace opdiff::io
