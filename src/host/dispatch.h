#pragma once

// From values known at run time to template arguments.

#include <cstdint>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "backend/backend.h"

namespace opdiff::host {

// Elements that are worth handing to another thread.
constexpr int64_t task_grain = 32768;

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

template <auto value>
using Constant = std::integral_constant<decltype(value), value>;

// Calls `function` with Constant<op>.
template <class Enum, class Function>
void visit_enum(Enum op, Function&& function) {
  [&]<int... index>(std::integer_sequence<int, index...>) {
    ((op == Enum{index} ? function(Constant<Enum{index}>{}) : void()), ...);
  }(std::make_integer_sequence<int, static_cast<int>(Enum::count)>{});
}

// Calls function(T{}, Constant<step>{}), where `step` folds one more element into the reduction.
template <class Function>
void visit_fold(Reduce op, DType type, Function&& function) {
  visit_arithmetic(type, [&]<class T>(T element) {
    constexpr bool logical = std::is_same_v<T, bool>;
    constexpr Binary add = logical ? Binary::maximum : Binary::add;
    constexpr Binary multiply = logical ? Binary::minimum : Binary::multiply;
    switch (op) {
      case Reduce::sum: return function(element, Constant<add>{});
      case Reduce::product: return function(element, Constant<multiply>{});
      case Reduce::minimum: return function(element, Constant<Binary::minimum>{});
      default: return function(element, Constant<Binary::maximum>{});
    }
  });
}

}  // namespace opdiff::host
