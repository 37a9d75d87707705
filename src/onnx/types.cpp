#include "onnx/types.h"

#include <algorithm>
#include <array>
#include <optional>

#include "core/error.h"

namespace opdiff::onnx {
namespace {

struct TypeRow {
  std::string_view name;
  std::optional<DType> dtype;
};

// uint64 is left out because integers are computed as int64.
constexpr std::array<TypeRow, 24> types{{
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
    {"uint64"},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::bf16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
}};

}  // namespace

DType dtype_from_code(int64_t code) {
  if (code < 0 || code >= std::ssize(types)) throw UnsupportedError("type {}", code);
  const TypeRow& row = types.at(code);
  if (!row.dtype) throw UnsupportedError("type {}", row.name);
  return *row.dtype;
}

int code_of(DType dtype) {
  return static_cast<int>(std::ranges::find(types, dtype, &TypeRow::dtype) - types.begin());
}

}  // namespace opdiff::onnx
