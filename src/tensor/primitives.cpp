#include "tensor/primitives.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/error.h"
#include "tensor/inner_values.h"
#include "tensor/large/deferred.h"
#include "tensor/product_rule.h"

namespace opdiff {
namespace {

void require_same_type(const Tensor& a, const Tensor& b) {
  // On the host this would work by luck, and on a GPU read the wrong memory.
  if (&a.backend() != &b.backend()) throw std::logic_error("operands on two backends");
  if (a.dtype() == b.dtype()) return;
  const auto kind = [](DType type) { return is_float(type) ? "float" : name_of(type); };
  throw OpError("its operands must have one type, but are {} and {}", kind(a.dtype()),
                kind(b.dtype()));
}

void require_numbers(const Tensor& x) {
  if (x.dtype() == DType::boolean) throw OpError("it takes numbers, but got booleans");
}

Shape product_shape(const Tensor& a, const Tensor& b) {
  if (a.rank() < 2 || b.rank() < 2 || a.size(-1) != b.size(-2)) {
    throw OpError("cannot multiply {} by {}", to_string(a.shape()), to_string(b.shape()));
  }
  const auto batch = [](const Tensor& x) { return IntSpan(x.shape()).first(x.rank() - 2); };
  return join(broadcast_shapes(batch(a), batch(b)), Ints{a.size(-2), b.size(-1)});
}

// A BLAS reads a matrix by rows or by columns, and no other way.
Tensor matrices(const Tensor& x, IntSpan batch) {
  const int64_t row_stride = x.strides()[x.rank() - 2];
  const int64_t column_stride = x.strides()[x.rank() - 1];
  const bool readable = (column_stride == 1 && row_stride >= x.size(-1)) ||
                        (row_stride == 1 && column_stride >= x.size(-2));
  const Tensor laid_out = readable && x.is_aligned() ? x : clone(x).known_to_fit(x.format());
  return broadcast_to(product_operand(laid_out), join(batch, Ints{x.size(-2), x.size(-1)}));
}

double reduction_of_nothing(Reduce op) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  switch (op) {
    case Reduce::sum: return 0;
    case Reduce::product: return 1;
    case Reduce::minimum: return infinity;
    case Reduce::maximum: return -infinity;
    default: throw OpError("an empty axis has no extreme");
  }
}

}  // namespace

Tensor full(Backend& backend, DType dtype, const Shape& shape, double value) {
  return broadcast_to({backend, generate_array(dtype, {}, [=](int64_t) { return value; })}, shape);
}

Tensor scalar_like(const Tensor& x, double value) {
  return full(x.backend(), x.dtype(), {}, value);
}

Tensor index_tensor(Backend& backend, Shape shape, Ints values) {
  return {backend, make_array(std::move(shape), std::move(values))};
}

Tensor unary(Unary op, const Tensor& x) {
  require_numbers(x);
  if (!is_float(x.dtype()) && !takes_integers(op)) {
    return cast(unary(op, cast(x, DType::f64)), x.dtype());
  }
  const Tensor out(x.backend(), x.dtype(), x.shape());
  if (out.size() > 0) x.backend().unary(op, x.view(), out.view());
  return kernel_value(InnerValues::steps, out);
}

Tensor binary(Binary op, const Tensor& a, const Tensor& b) {
  require_same_type(a, b);
  if (!takes_booleans(op)) require_numbers(a);
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  Tensor out(a.backend(), is_comparison(op) ? DType::boolean : a.dtype(), shape);
  if (out.size() == 0) return out;
  a.backend().binary(op, broadcast_to(a, shape).view(), broadcast_to(b, shape).view(), out.view());
  return kernel_value(InnerValues::steps, out);
}

Tensor select(const Tensor& condition, const Tensor& a, const Tensor& b) {
  require_same_type(a, b);
  if (condition.dtype() != DType::boolean) throw OpError("its condition must be boolean");
  const Shape shape = broadcast_shapes(condition.shape(), broadcast_shapes(a.shape(), b.shape()));
  Tensor out(a.backend(), a.dtype(), shape);
  if (out.size() == 0) return out;
  a.backend().select(broadcast_to(condition, shape).view(), broadcast_to(a, shape).view(),
                     broadcast_to(b, shape).view(), out.view());
  return out;
}

Tensor cast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (x.is_deferred() && dtype >= DType::f32) return dense(x.deferred(dtype).settled());
  const Tensor out(x.backend(), dtype, x.shape());
  if (out.size() > 0) x.backend().cast(x.view(), out.view());
  // An integer made from inf, or one that wrapped, is no value of the float's format.
  return is_float(dtype) ? out.known_to_fit(x.format()) : out;
}

Tensor aligned(const Tensor& x) { return x.is_aligned() ? x : clone(x).known_to_fit(x.format()); }

Tensor widened(Backend& backend, const Tensor& x) {
  if (x.list()) return moved_to(backend, x);
  DType type = x.dtype();
  if (type != DType::boolean && type != DType::f64) {
    type = is_float(type) ? backend.real() : DType::i64;
  }
  return aligned(dense(cast(moved_to(backend, x), type)));
}

Array on_host(const Tensor& x) { return widened(x.backend(), x).download(); }

Rounded round_to(Rounding rounding, const Tensor& x) {
  if (contains(rounding.format, x.format()) || x.size() == 0) return {x, {}};
  const Tensor out(x.backend(), x.dtype(), x.shape());
  const RangeLoss loss = x.backend().round(rounding, x.view(), out.view());
  const bool fits = rounding.overflows && rounding.underflows;
  return {fits ? out.known_to_fit(rounding.format) : out, loss};
}

Tensor stashed(const Tensor& x, Format format) {
  const Arithmetic& how = x.backend().arithmetic();
  if (!how.stashes || format >= Format::fp32) return x;
  return round_to({format, how.overflows, how.underflows}, x).tensor;
}

Tensor clone(const Tensor& x) {
  Tensor out(x.backend(), x.dtype(), x.shape());
  copy_into(out, x);
  return out;
}

void copy_into(const Tensor& destination, const Tensor& x) {
  require_same_type(destination, x);
  const Tensor source = broadcast_to(x, destination.shape());
  if (source.size() > 0) destination.backend().copy(source.view(), destination.view());
}

Tensor concat(std::span<const Tensor> parts, int64_t axis) {
  if (parts.empty()) throw OpError("it has nothing to join");
  const Tensor& first = parts.front();
  axis = resolve_axis(axis, first.rank());
  Shape shape = first.shape();
  int64_t total = 0;
  for (const Tensor& part : parts) {
    if (part.rank() == first.rank()) shape[axis] = part.size(axis);
    if (part.shape() != shape) {
      throw OpError("cannot join {} and {} along axis {}", to_string(first.shape()),
                    to_string(part.shape()), axis);
    }
    total += shape[axis];
  }
  shape[axis] = total;
  Tensor out(first.backend(), first.dtype(), shape);
  int64_t start = 0;
  for (const Tensor& part : parts) {
    copy_into(narrow(out, axis, start, part.size(axis)), part);
    start += part.size(axis);
  }
  return out;
}

Tensor stack(std::span<const Tensor> parts, int64_t axis) {
  Tensors raised;
  for (const Tensor& part : parts) raised.push_back(insert_axis(part, axis));
  return concat(raised, axis);
}

int64_t resolve_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) {
    throw OpError("index {} is out of range for an axis of size {}", index, size);
  }
  return index < 0 ? index + size : index;
}

Tensor take(const Tensor& x, int64_t axis, Ints indices) {
  axis = resolve_axis(axis, x.rank());
  for (int64_t& index : indices) index = resolve_index(index, x.shape()[axis]);
  Shape shape = x.shape();
  shape[axis] = std::ssize(indices);
  const Tensor out(x.backend(), x.dtype(), shape);
  if (out.size() > 0) {
    const Tensor table = index_tensor(x.backend(), {shape[axis]}, std::move(indices));
    x.backend().gather(around_axis(x, axis).view(), table.view(), around_axis(out, axis).view());
  }
  return out.known_to_fit(x.format());
}

Tensor scatter_rows(const Tensor& x, Ints indices, const Tensor& updates,
                    std::optional<Reduce> fold) {
  require_same_type(x, updates);
  for (int64_t& index : indices) index = resolve_index(index, x.size(0));
  const Tensor rows = reshape(aligned(updates), {std::ssize(indices), x.size(1)});
  if (Tensor sums = fold == Reduce::sum ? narrow_scattered_sum(x, indices, rows) : Tensor())
    return sums;
  Tensor out = clone(x);
  if (rows.size() == 0) return out;
  const Tensor table = index_tensor(x.backend(), {rows.size(0)}, std::move(indices));
  x.backend().scatter(fold, rows.view(), table.view(), out.view());
  return out;
}

Tensor reduce_axis(Reduce op, const Tensor& x, int64_t axis) {
  if (x.dtype() == DType::boolean && op < Reduce::minimum) require_numbers(x);
  Shape shape = x.shape();
  shape[resolve_axis(axis, x.rank())] = 1;
  if (x.size(axis) == 0) {
    const double value = reduction_of_nothing(op);
    return full(x.backend(), x.dtype(), shape,
                x.dtype() == DType::boolean ? std::max(value, 0.0) : value);
  }
  Tensor out(x.backend(), op >= Reduce::arg_minimum ? DType::i64 : x.dtype(), shape);
  if (out.size() > 0) x.backend().reduce(op, around_axis(aligned(x), axis).view(), out.view());
  return out;
}

Tensor scan(Reduce op, const Tensor& x, int64_t axis) {
  require_numbers(x);
  const Tensor lines = around_axis(aligned(x), axis);
  if (const Tensor sums = op == Reduce::sum ? narrow_running_sum(lines) : Tensor())
    return reshape(sums, x.shape());
  Tensor out(x.backend(), x.dtype(), x.shape());
  if (out.size() > 0) x.backend().scan(op, lines.view(), out.view());
  return out;
}

Tensor product_operand(const Tensor& x) {
  const Arithmetic& how = x.backend().arithmetic();
  if (!is_float(x.dtype()) || how.holds_codes) return x;
  if (x.is_deferred()) return x.deferred(x.dtype(), how.operands);
  return round_to({how.operands}, x).tensor.as_weight(x.weight());
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  require_same_type(a, b);
  require_numbers(a);
  const Shape shape = product_shape(a, b);
  if (a.size() == 0 || b.size() == 0) return full(a.backend(), a.dtype(), shape, 0);
  ProductRule* rule = a.backend().arithmetic().rule;
  if (rule != nullptr && a.weight().has_value() != b.weight().has_value())
    return rule->multiply(a, b);
  Tensor out(a.backend(), a.dtype(), shape);
  const IntSpan batch = IntSpan(shape).first(shape.size() - 2);
  a.backend().count_multiplications(static_cast<double>(out.size() * a.shape().back()));
  const Tensor left = matrices(a, batch);
  const Tensor right = matrices(b, batch);
  if (left.is_deferred() || right.is_deferred()) {
    multiply_deferred(left, right, out);
  } else {
    a.backend().matmul(left.view(), right.view(), out.view());
  }
  return out;
}

Tensor whole_product(const Tensor& a, const Tensor& b, double alpha, const Tensor& addend,
                     double beta) {
  Backend& backend = a.backend();
  if (!backend.is_device() || !backend.arithmetic().is_one_product ||
      backend.arithmetic().rule != nullptr || a.rank() < 2 || b.rank() < 2 ||
      a.dtype() != DType::f32 || a.size() == 0 || b.size() == 0)
    return {};
  require_same_type(a, b);
  const Shape shape = product_shape(a, b);
  Tensor terms;
  ProductEnd end{alpha};
  if (addend && beta != 0) {
    require_same_type(a, addend);
    const Format operands = backend.arithmetic().operands;
    if (operands < Format::tf32 && !contains(operands, addend.format())) return {};
    terms = broadcast_to(addend, shape);
    end = {alpha, beta, terms.view()};
  }
  Tensor out(backend, a.dtype(), shape);
  const IntSpan batch = IntSpan(shape).first(shape.size() - 2);
  if (!backend.whole_product(matrices(a, batch).view(), matrices(b, batch).view(), end, out.view()))
    return {};
  backend.count_multiplications(static_cast<double>(out.size() * a.shape().back()));
  return out;
}

Tensor unfold(const Tensor& x, const Window& window, int64_t first_column, int64_t columns,
              double fill) {
  const Tensor out(x.backend(), x.dtype(), {x.size(1), element_count(window.kernel), columns});
  if (out.size() == 0) return out.known_to_fit(x.format());
  const bool readable = x.is_aligned() && entry(entry(x, 0, 0), 0, 0).is_dense();
  x.backend().unfold(window, first_column, fill, (readable ? x : clone(x)).view(), out.view());
  return out.known_to_fit(x.format());
}

}  // namespace opdiff
