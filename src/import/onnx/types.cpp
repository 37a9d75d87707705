#include "import/onnx/types.h"

#include <algorithm>
#include <array>
#include <optional>

#include "core/error.h"

namespace opdiff::onnx {
namespace {

struct TypeRow {
  std::string_view name;
  std::optional<DType> dtype;
  Encoding encoding;
};

constexpr std::array<TypeRow, 29> types{{
    {"undefined"},
    {"float", DType::f32},
    {"uint8", DType::u8},
    {"int8", DType::i8},
    {"uint16", DType::u16},
    {"int16", DType::i16},
    {"int32", DType::i32},
    {"int64", DType::i64},
    {"string"},
    {"bool", DType::boolean},
    {"float16", DType::f16},
    {"double", DType::f64},
    {"uint32", DType::u32},
    {"uint64", DType::u64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::bf16},
    {"float8e4m3fn", DType::f32, Format::e4m3fn},
    {"float8e4m3fnuz", DType::f32, Format::e4m3fnuz},
    {"float8e5m2", DType::f32, Format::e5m2},
    {"float8e5m2fnuz", DType::f32, Format::e5m2fnuz},
    {"uint4", DType::u8, Format::uint4},
    {"int4", DType::i8, Format::int4},
    {"float4e2m1", DType::f32, Format::e2m1},
    {"float8e8m0", DType::f32, Format::e8m0},
    {"uint2"},
    {"int2"},
    {"float6e2m3"},
    {"float6e3m2"},
}};

}  // namespace

Element element_from_code(int64_t code) {
  if (code < 0 || code >= std::ssize(types)) throw UnsupportedError("type {}", code);
  const TypeRow& row = types.at(code);
  if (!row.dtype) throw UnsupportedError("type {}", row.name);
  return {*row.dtype, row.encoding};
}

DType dtype_from_code(int64_t code) {
  const Element element = element_from_code(code);
  if (element.encoding) throw UnsupportedError("type {}", types.at(code).name);
  return element.dtype;
}

int code_of(DType dtype, Encoding encoding) {
  const auto* row = std::ranges::find_if(
      types, [&](const TypeRow& x) { return x.dtype == dtype && x.encoding == encoding; });
  return static_cast<int>(row - types.begin());
}

}  // namespace opdiff::onnx
