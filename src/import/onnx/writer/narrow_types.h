#pragma once

// Which of an op's inputs and outputs may have a 16-bit type, by the schemas of ONNX and ONNX
// Runtime and by that runtime's kernels.

#include <cstdint>
#include <string_view>

#include "number/dtype.h"

namespace opdiff::onnx {

enum class Typing : char {
  shared = 'T',  // it has the op's type
  own = 'o',     // it has a type of its own, which may be narrow or not
  fixed = '-',   // it is never narrow
};

class Signature {
 public:
  // One letter of Typing for each input, then ">", then one for each output. The last on either
  // side stands for any more. Empty if the op does not take the type.
  explicit Signature(std::string_view letters) : letters_(letters) {}

  bool exists() const { return !letters_.empty(); }
  Typing input(size_t index) const;
  Typing output(size_t index) const;

 private:
  std::string_view letters_;
};

// It holds from one opset on, until the op's next row.
struct NarrowTypes {
  std::string_view domain;
  std::string_view op;
  int64_t since = 0;
  std::string_view fp16;
  std::string_view bf16;
  std::string_view refused_settings;  // attributes as NAME=VALUE, with spaces between them

  Signature in(DType type) const { return Signature(type == DType::f16 ? fp16 : bf16); }
};

// Its signatures are empty for an op that is not listed.
NarrowTypes narrow_types_of(std::string_view domain, std::string_view op, int64_t opset);

}  // namespace opdiff::onnx
