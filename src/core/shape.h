#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>
#include "opdiff/number.h"

namespace opdiff {

using IntSpan = std::span<const int64_t>;

// Throws OpError on a negative size, and LimitError on a product that no memory could hold.
int64_t element_count(IntSpan shape);

// In elements, last axis fastest.
Ints dense_strides(IntSpan shape);

// NumPy's rule.
Shape broadcast_shapes(IntSpan a, IntSpan b);

// Turns an axis that may count from the end into one that counts from the start.
int64_t resolve_axis(int64_t axis, int64_t rank);

// The coordinates of the element at `flat` in a dense tensor.
Ints unravel(int64_t flat, IntSpan shape);

// Moves `index` to the next element of `shape`; false once it has wrapped around.
bool next_index(Ints& index, IntSpan shape);

// The shape and strides that reach the same elements, in the same order, by the fewest axes.
std::pair<Shape, Ints> merge_axes(IntSpan shape, IntSpan strides);

Ints iota(int64_t begin, int64_t end);
Ints join(IntSpan a, IntSpan b);

// "[2,3]"
std::string to_string(IntSpan shape);

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace opdiff
