#pragma once

// From values known at run time to template arguments.

#include <cstdint>
#include <type_traits>
#include <utility>

#include "tensor/backend.h"

namespace opdiff::host {

// Elements that are worth handing to another thread.
constexpr int64_t task_grain = 32768;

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
    switch (op) {
      case Reduce::sum: return function(element, Constant<Binary::add>{});
      case Reduce::product: return function(element, Constant<Binary::multiply>{});
      case Reduce::minimum: return function(element, Constant<Binary::minimum>{});
      default: return function(element, Constant<Binary::maximum>{});
    }
  });
}

}  // namespace opdiff::host
