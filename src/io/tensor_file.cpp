#include "io/tensor_file.h"

#include "core/error.h"
#include "io/npy.h"
#include "io/npz.h"

namespace opdiff::io {
namespace {

// numpy.savez calls its positional arguments arr_0, arr_1 and so on.
bool are_positional(const NamedArrays& arrays) {
  for (size_t index = 0; index < arrays.size(); ++index) {
    if (arrays[index].name != fmt::format("arr_{}", index)) return false;
  }
  return true;
}

}  // namespace

NamedArrays read_tensors(const std::filesystem::path& path, int64_t most_bytes) {
  const Bytes bytes = map_file(path);
  if (is_npy(bytes)) return {{"", parse_npy(bytes, path.string())}};
  if (!is_zip(bytes)) {
    throw InputError("{} is {}; expected NumPy's .npy or .npz", path.string(),
                     bytes.size == 0 ? "empty" : "in an unknown format");
  }
  NamedArrays arrays = parse_npz(bytes, path.string(), most_bytes);
  if (arrays.empty()) throw InputError("{} holds no tensors", path.string());
  if (are_positional(arrays)) {
    for (NamedArray& array : arrays) array.name.clear();
  }
  return arrays;
}

}  // namespace opdiff::io
