#pragma once

// Protobuf's parser would copy every weight. So the file is first rewritten with each tensor's
// raw_data replaced by its place in the file, and only that small outline is parsed.

#include <cstdint>
#include <string>
#include <string_view>

namespace opdiff::onnx {

struct Extent {
  uint64_t offset;
  uint64_t size;
};

// Throws InputError if the bytes are no protobuf message.
std::string outline_of(std::string_view model);
std::string outline_of_tensor(std::string_view tensor);

// Reads a raw_data field of the outline.
Extent extent_of(std::string_view raw_data);

}  // namespace opdiff::onnx
