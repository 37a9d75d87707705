#pragma once

// Axes may count from the end. Reduced axes stay, with size 1.

#include "tensor/tensor.h"

namespace opdiff::ops {

Tensor reduce(Reduce op, const Tensor& x, IntSpan axes);
Tensor sum(const Tensor& x, IntSpan axes);
Tensor mean(const Tensor& x, IntSpan axes);
Tensor log_sum_exp(const Tensor& x, IntSpan axes);

// `op` is arg_minimum or arg_maximum. Of equal extremes it gives the first, or else the last.
Tensor arg_extreme(Reduce op, const Tensor& x, int64_t axis, bool last);

struct Cumulation {
  Reduce op;
  bool exclusive;
  bool reverse;
};
Tensor cumulate(const Tensor& x, int64_t axis, Cumulation how);
Tensor log_cumulative_sum_exp(const Tensor& x, int64_t axis);

}  // namespace opdiff::ops
