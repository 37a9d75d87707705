#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace opdiff {

using Ints = std::vector<int64_t>;
using Shape = Ints;

// How elements lie in memory.
enum class DType : uint8_t { boolean, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64 };

// A set of values, apart from how they lie in memory: the target keeps its FP16 values in FP32
// words. Ordered from coarse to fine, by digits and then by range. Those before bf16 come only from
// quantisation.
enum class Format : uint8_t {
  int4,
  uint4,
  int8,
  uint8,
  int16,
  uint16,
  e8m0,
  e2m1,
  e5m2,
  e5m2fnuz,
  e4m3fnuz,
  e4m3fn,
  bf16,
  fp16,
  tf32,
  fp32,
  fp64
};

std::string_view name_of(DType type);
std::string_view name_of(Format format);

}  // namespace opdiff
