#include "ops/movement/indexing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "ops/math/arithmetic.h"

namespace opdiff::ops {
namespace {

Ints read_indices(const Tensor& indices) {
  if (is_float(indices.dtype())) throw OpError("its indices must be integers");
  return indices.download().values<int64_t>();
}

// Made by the backend, so that the memory limit applies.
Tensor count_to(Backend& backend, int64_t count) {
  return scan(Reduce::sum, full(backend, DType::i64, {count}, 1), 0) + -1.0;
}

// Where in the flattened x each index points, when it replaces its own coordinate on one axis.
Ints element_offsets(const Tensor& x, const Tensor& indices, int64_t axis) {
  axis = resolve_axis(axis, x.rank());
  bool fits = indices.rank() == x.rank();
  for (int64_t other = 0; fits && other < x.rank(); ++other) {
    fits = other == axis || indices.size(other) <= x.size(other);
  }
  if (!fits) {
    throw OpError("indices {} do not fit {}", to_string(indices.shape()), to_string(x.shape()));
  }
  const Ints strides = dense_strides(x.shape());
  Ints offsets = read_indices(indices);
  Ints position(x.rank(), 0);
  for (int64_t& offset : offsets) {
    offset = (resolve_index(offset, x.shape()[axis]) - position[axis]) * strides[axis] +
             std::inner_product(position.begin(), position.end(), strides.begin(), int64_t{0});
    next_index(position, indices.shape());
  }
  return offsets;
}

struct Rows {
  Tensor table;  // x with the indexed axes merged, and the others too
  Ints indices;
  Shape shape;  // of the rows that are picked
};

Rows rows_at(const Tensor& x, const Tensor& indices, int64_t batch_axes) {
  const int64_t depth = indices.size(-1);
  const IntSpan shape = x.shape();
  const IntSpan picks = IntSpan(indices.shape()).first(indices.rank() - 1);
  if (batch_axes < 0 || batch_axes >= indices.rank() || batch_axes + depth > x.rank() ||
      !std::ranges::equal(shape.first(batch_axes), picks.first(batch_axes))) {
    throw OpError("indices {} do not fit {}", to_string(indices.shape()), to_string(shape));
  }
  const Ints tuples = read_indices(indices);
  const int64_t per_batch = element_count(picks.subspan(batch_axes));
  Ints rows(element_count(picks));
  for (int64_t pick = 0; pick < std::ssize(rows); ++pick) {
    rows[pick] = pick / per_batch;
    for (int64_t axis = 0; axis < depth; ++axis) {
      const int64_t size = shape[batch_axes + axis];
      rows[pick] = rows[pick] * size + resolve_index(tuples[pick * depth + axis], size);
    }
  }
  const IntSpan rest = shape.subspan(batch_axes + depth);
  return {reshape(x, {element_count(shape.first(batch_axes + depth)), element_count(rest)}),
          std::move(rows), join(picks, rest)};
}

template <class T>
Ints top_of_lines(const Array& lines, int64_t count, bool largest) {
  const std::vector<T> values = lines.values<T>();
  const int64_t size = lines.shape.back();
  const auto below = [](T a, T b) { return a < b || (scalar::is_nan(b) && !scalar::is_nan(a)); };
  Ints result;
  for (int64_t start = 0; start < std::ssize(values); start += size) {
    Ints order = iota(0, size);
    std::ranges::partial_sort(order, order.begin() + count, [&](int64_t i, int64_t j) {
      const T a = values[start + (largest ? j : i)];
      const T b = values[start + (largest ? i : j)];
      return below(a, b) || (!below(b, a) && i < j);
    });
    result.insert(result.end(), order.begin(), order.begin() + count);
  }
  return result;
}

}  // namespace

Tensor coordinates(Backend& backend, const Shape& shape, int64_t axis) {
  axis = resolve_axis(axis, std::ssize(shape));
  Shape line(shape.size(), 1);
  line[axis] = shape[axis];
  return reshape(count_to(backend, shape[axis]), line);
}

Tensor non_negative(Tensor indices) {
  for (const int64_t index : read_indices(indices)) {
    if (index < 0) throw OpError("index {} is negative", index);
  }
  return indices;
}

Tensor gather(const Tensor& x, const Tensor& indices, int64_t axis) {
  axis = resolve_axis(axis, x.rank());
  const IntSpan shape = x.shape();
  return reshape(take(x, axis, read_indices(indices)),
                 join(join(shape.first(axis), indices.shape()), shape.subspan(axis + 1)));
}

Tensor gather_elements(const Tensor& x, const Tensor& indices, int64_t axis) {
  return reshape(take(reshape(x, {x.size()}), 0, element_offsets(x, indices, axis)),
                 indices.shape());
}

Tensor gather_nd(const Tensor& x, const Tensor& indices, int64_t batch_axes) {
  Rows rows = rows_at(x, indices, batch_axes);
  return reshape(take(rows.table, 0, std::move(rows.indices)), rows.shape);
}

Tensor scatter_elements(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis,
                        std::optional<Reduce> fold) {
  const Tensor column = reshape(x, {x.size(), 1});
  return reshape(scatter_rows(column, element_offsets(x, indices, axis), updates, fold), x.shape());
}

Tensor scatter_nd(const Tensor& x, const Tensor& indices, const Tensor& updates,
                  std::optional<Reduce> fold) {
  Rows rows = rows_at(x, indices, 0);
  return reshape(scatter_rows(rows.table, std::move(rows.indices), updates, fold), x.shape());
}

Tensor top_indices(const Tensor& x, int64_t axis, int64_t count, bool largest) {
  if (count < 0 || count > x.size(axis)) {
    throw OpError("cannot take the top {} of {} values", count, x.size(axis));
  }
  const Array lines = move_axis(x, axis, -1).download();
  Shape shape = lines.shape;
  shape.back() = count;
  Ints indices = is_float(x.dtype()) ? top_of_lines<double>(lines, count, largest)
                                     : top_of_lines<int64_t>(lines, count, largest);
  return move_axis(index_tensor(x.backend(), shape, std::move(indices)), -1, axis);
}

Tensor nonzero(const Tensor& x) {
  const Array flags = cast(x, DType::boolean).download();
  const int64_t size = flags.size();
  Ints found;
  Ints position(x.rank(), 0);
  int64_t count = 0;
  for (int64_t at = 0; at < size; ++at, next_index(position, x.shape())) {
    if (!flags.at<bool>(at)) continue;
    found.insert(found.end(), position.begin(), position.end());
    ++count;
  }
  return move_axis(index_tensor(x.backend(), {count, x.rank()}, std::move(found)), 0, 1);
}

Tensor one_hot(const Tensor& indices, int64_t depth, int64_t axis) {
  const Tensor given = insert_axis(cast(indices, DType::i64), axis);
  Shape shape = given.shape();
  shape[resolve_axis(axis, given.rank())] = depth;
  return equal(select(given < 0, given + static_cast<double>(depth), given),
               coordinates(indices.backend(), shape, axis));
}

Tensor triangle(const Tensor& x, int64_t diagonal, bool upper) {
  const Tensor offset =
      coordinates(x.backend(), x.shape(), -1) - coordinates(x.backend(), x.shape(), -2);
  const auto edge = static_cast<double>(diagonal);
  return select(upper ? offset < edge : offset > edge, scalar_like(x, 0), x);
}

Tensor range(const Tensor& start, const Tensor& limit, const Tensor& step) {
  const auto value = [](const Tensor& x) { return reshape(x, {}).download().at<double>(0); };
  // A float runtime's length comes from a float quotient: 0.3f / 0.1f makes three steps, not four.
  const bool floats = is_float(start.dtype());
  const double quotient =
      (floats ? value(limit) - value(start) : value(limit - start)) / value(step);
  const bool single = floats && std::abs(quotient) < 0x1p24;
  const double steps = std::ceil(single ? static_cast<float>(quotient) : quotient);
  if (!std::isfinite(steps)) {
    throw OpError("there is no range from {} to {} by {}", value(start), value(limit), value(step));
  }
  const Tensor indices = count_to(start.backend(), convert<int64_t>(std::max(steps, 0.0)));
  return reshape(start, {}) + cast(indices, start.dtype()) * reshape(step, {});
}

}  // namespace opdiff::ops
