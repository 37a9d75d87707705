#include "number/dtype.h"

#include <array>

namespace opdiff {

std::string_view name_of(DType type) {
  constexpr std::array names{"bool",     "int8",    "uint8",  "int16",  "uint16",
                             "int32",    "uint32",  "int64",  "uint64", "float16",
                             "bfloat16", "float32", "float64"};
  return names.at(static_cast<size_t>(type));
}

}  // namespace opdiff
