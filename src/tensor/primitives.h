#pragma once

// The primitives on whole tensors: arguments are checked and broadcast, results allocated.

#include <optional>
#include <span>

#include "tensor/tensor.h"

namespace opdiff {

// A view of one element.
Tensor full(Backend& backend, DType dtype, const Shape& shape, double value);
Tensor scalar_like(const Tensor& x, double value);
Tensor index_tensor(Backend& backend, Shape shape, Ints values);

Tensor unary(Unary op, const Tensor& x);
Tensor binary(Binary op, const Tensor& a, const Tensor& b);
Tensor select(const Tensor& condition, const Tensor& a, const Tensor& b);
Tensor cast(const Tensor& x, DType dtype);

Tensor aligned(const Tensor& x);
// The same values, dense, in a type that the backend computes in.
Tensor widened(Backend& backend, const Tensor& x);
// Widened on its own backend, and downloaded.
Array on_host(const Tensor& x);

struct Rounded {
  Tensor tensor;
  RangeLoss loss;
};
// `x` is f32 or f64, and stays so.
Rounded round_to(Rounding rounding, const Tensor& x);
// A step inside an op that the file asks to have in this format. See Arithmetic::stashes.
Tensor stashed(const Tensor& x, Format format);

// A dense, aligned copy that the caller may write to.
Tensor clone(const Tensor& x);
void copy_into(const Tensor& destination, const Tensor& x);
Tensor concat(std::span<const Tensor> parts, int64_t axis);
Tensor stack(std::span<const Tensor> parts, int64_t axis);

// Replaces an axis by its entries at `indices`, which may count from the end.
Tensor take(const Tensor& x, int64_t axis, Ints indices);
// A copy of x [n, inner] with updates [m, inner] written or folded into rows `indices`.
Tensor scatter_rows(const Tensor& x, Ints indices, const Tensor& updates,
                    std::optional<Reduce> fold);

// The axis stays, with size 1.
Tensor reduce_axis(Reduce op, const Tensor& x, int64_t axis);
Tensor scan(Reduce op, const Tensor& x, int64_t axis);

// Rounded as the running op's products need it. Doing so early saves matmul the work.
Tensor product_operand(const Tensor& x);
// Both operands have rank 2 or more; the axes before the last two broadcast.
Tensor matmul(const Tensor& a, const Tensor& b);

// alpha * a * b + beta * addend, which may be absent. See Backend::whole_product; the result is
// absent if that does not apply.
Tensor whole_product(const Tensor& a, const Tensor& b, double alpha, const Tensor& addend,
                     double beta);

// See Backend::unfold.
Tensor unfold(const Tensor& x, const Window& window, int64_t first_column, int64_t columns,
              double fill);

// Turns an index that may count from the end into one that counts from the start.
int64_t resolve_index(int64_t index, int64_t size);

}  // namespace opdiff
