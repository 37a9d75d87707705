#include "core/shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/error.h"

namespace opdiff {

int64_t element_count(IntSpan shape) {
  // Leaves room to multiply by an element's size.
  constexpr int64_t most = int64_t{1} << 59;
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) throw OpError("shape {} has a negative size", to_string(shape));
    empty |= size == 0;
    if (size > most / count) {
      throw LimitError("a tensor of shape {} cannot fit in memory", to_string(shape));
    }
    count *= std::max<int64_t>(size, 1);
  }
  return empty ? 0 : count;
}

Ints dense_strides(IntSpan shape) {
  Ints strides(shape.size(), 1);
  for (int64_t axis = std::ssize(shape) - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

Shape broadcast_shapes(IntSpan a, IntSpan b) {
  Shape result(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= result.size(); ++back) {
    const int64_t left = back <= a.size() ? a[a.size() - back] : 1;
    const int64_t right = back <= b.size() ? b[b.size() - back] : 1;
    if (left != right && left != 1 && right != 1) {
      throw OpError("shapes {} and {} do not broadcast", to_string(a), to_string(b));
    }
    result[result.size() - back] = left == 1 ? right : left;
  }
  return result;
}

int64_t resolve_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    throw OpError("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints unravel(int64_t flat, IntSpan shape) {
  Ints index(shape.size());
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    index[axis] = flat % shape[axis];
    flat /= shape[axis];
  }
  return index;
}

bool next_index(Ints& index, IntSpan shape) {
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

std::pair<Shape, Ints> merge_axes(IntSpan shape, IntSpan strides) {
  Shape sizes;
  Ints steps;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!sizes.empty() && steps.back() == strides[axis] * shape[axis]) {
      sizes.back() *= shape[axis];
      steps.back() = strides[axis];
    } else {
      sizes.push_back(shape[axis]);
      steps.push_back(strides[axis]);
    }
  }
  if (sizes.empty()) sizes = steps = {1};
  return {std::move(sizes), std::move(steps)};
}

Ints iota(int64_t begin, int64_t end) {
  Ints values(std::max<int64_t>(end - begin, 0));
  std::iota(values.begin(), values.end(), begin);
  return values;
}

Ints join(IntSpan a, IntSpan b) {
  Ints joined(a.begin(), a.end());
  joined.insert(joined.end(), b.begin(), b.end());
  return joined;
}

std::string to_string(IntSpan shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

}  // namespace opdiff
