#include "ops/math/activation.h"

#include <numbers>

#include "ops/math/arithmetic.h"
#include "ops/movement/indexing.h"
#include "tensor/bounding.h"
#include "tensor/inner_values.h"

namespace opdiff::ops {
namespace {

// Shifted by the row's maximum, so exp cannot overflow.
Tensor shifted(const Tensor& x, int64_t axis) { return x - reduce_axis(Reduce::maximum, x, axis); }

// A kernel that works in 16 bits rounds the power, and only then subtracts.
Tensor exp_less_one(const Tensor& x) {
  return has_narrow_steps(x.backend()) ? exp(x) + -1 : unary(Unary::expm1, x);
}

}  // namespace

Tensor relu(const Tensor& x) { return maximum(x, scalar_like(x, 0)); }

Tensor leaky_relu(const Tensor& x, const Tensor& slope) { return select(x < 0, x * slope, x); }

Tensor thresholded_relu(const Tensor& x, double threshold) {
  return select(x > threshold, x, scalar_like(x, 0));
}

Tensor elu(const Tensor& x, double alpha) { return select(x < 0, exp_less_one(x) * alpha, x); }

Tensor celu(const Tensor& x, double alpha) {
  return select(x < 0, exp_less_one(x / alpha) * alpha, x);
}

Tensor hard_sigmoid(const Tensor& x, double alpha, double beta) {
  return clamp(x * alpha + beta, 0, 1);
}

// log(1 + exp(x)), arranged so that exp cannot overflow.
Tensor softplus(const Tensor& x) {
  const Tensor small = exp(-abs(x));
  return relu(x) + (has_narrow_steps(x.backend()) ? log(small + 1) : unary(Unary::log1p, small));
}

Tensor softsign(const Tensor& x) { return x / (abs(x) + 1); }

Tensor shrink(const Tensor& x, double threshold, double bias) {
  return select(x < -threshold, x + bias, select(x > threshold, x + -bias, scalar_like(x, 0)));
}

Tensor gelu(const Tensor& x) {
  return x * 0.5 * (unary(Unary::erf, x * (std::numbers::sqrt2 / 2)) + 1);
}

Tensor gelu_by_tanh(const Tensor& x) {
  const double slope = std::sqrt(2 / std::numbers::pi);
  return x * 0.5 * (tanh((x + x * x * x * 0.044715) * slope) + 1);
}

Tensor softmax(const Tensor& x, int64_t axis) {
  const Tensor e = exp(shifted(x, axis));
  return e / reduce_axis(Reduce::sum, e, axis);
}

Tensor log_softmax(const Tensor& x, int64_t axis) {
  const Tensor z = shifted(x, axis);
  const Tensor terms = exp(z);
  // A bound must allow for the plain formula, which most runtimes use.
  if (dynamic_cast<BoundingBackend*>(&x.backend()) != nullptr || x.size() == 0)
    return z - log(reduce_axis(Reduce::sum, terms, axis));
  // Beside the largest term, which is 1, the sum would lose the small ones.
  const Tensor is_top = logical_not(z);
  const Tensor ties = reduce_axis(Reduce::sum, cast(is_top, z.dtype()), axis) + -1;
  return z - unary(Unary::log1p, reduce_axis(Reduce::sum, select(is_top, z, terms), axis) + ties);
}

Tensor hardmax(const Tensor& x, int64_t axis) {
  const Tensor best = reduce_axis(Reduce::arg_maximum, x, axis);
  return cast(equal(best, coordinates(x.backend(), x.shape(), axis)), x.dtype());
}

}  // namespace opdiff::ops
