#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string_view>
#include <type_traits>
#include "opdiff/number.h"

namespace opdiff {

struct Half {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

constexpr bool is_float(DType type) { return type >= DType::f16; }

// Calls `function` with a value of the C++ type that `type` stands for.
template <class Function>
constexpr decltype(auto) visit(DType type, Function&& function) {
  switch (type) {
    case DType::boolean: return function(bool{});
    case DType::i8: return function(int8_t{});
    case DType::u8: return function(uint8_t{});
    case DType::i16: return function(int16_t{});
    case DType::u16: return function(uint16_t{});
    case DType::i32: return function(int32_t{});
    case DType::u32: return function(uint32_t{});
    case DType::i64: return function(int64_t{});
    case DType::u64: return function(uint64_t{});
    case DType::f16: return function(Half{});
    case DType::bf16: return function(BFloat16{});
    case DType::f32: return function(float{});
    case DType::f64: break;
  }
  return function(double{});
}

// Arithmetic runs on these four types alone.
template <class Function>
void visit_arithmetic(DType type, Function&& function) {
  switch (type) {
    case DType::boolean: return function(bool{});
    case DType::i64: return function(int64_t{});
    case DType::f32: return function(float{});
    case DType::f64: return function(double{});
    default: throw std::logic_error("arithmetic on a storage type");
  }
}

// For moving elements, only their size matters.
template <class Function>
void visit_word(int64_t size, Function&& function) {
  switch (size) {
    case 1: return function(uint8_t{});
    case 2: return function(uint16_t{});
    case 4: return function(uint32_t{});
    default: return function(uint64_t{});
  }
}

constexpr int64_t size_of(DType type) {
  return visit(type, [](auto element) { return static_cast<int64_t>(sizeof element); });
}

template <class T>
consteval DType dtype_of() {
  auto type = DType::boolean;
  while (!visit(type, [](auto element) { return std::is_same_v<decltype(element), T>; })) {
    type = static_cast<DType>(static_cast<int>(type) + 1);
  }
  return type;
}

}  // namespace opdiff
