#include "ops/layers/normalization.h"

#include <algorithm>

#include "core/error.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction.h"
#include "tensor/inner_values.h"

namespace opdiff::ops {
namespace {

Tensor mean_square(const Tensor& x, IntSpan axes, Format stash) {
  return stashed(mean(stashed(x * x, stash), axes), stash);
}

Tensor root_of(const Tensor& square, double epsilon, Format stash) {
  return stashed(sqrt(stashed(square + epsilon, stash)), stash);
}

// Some kernels find the statistics in FP32, and store them in 16 bits for a second kernel.
Tensor as_kernel_standardises(const Tensor& x, const Standardised& exact, double epsilon) {
  constexpr InnerValues kind = InnerValues::batch_variance;
  if (!holds_narrow(x.backend(), kind) || x.size(0) == 1) return exact.values;
  return (x - kernel_value(kind, exact.mean)) / sqrt(kernel_value(kind, exact.variance) + epsilon);
}

}  // namespace

Standardised standardise(const Tensor& x, IntSpan axes, double epsilon, Format stash) {
  const Tensor values = stashed(x, stash);
  const Tensor centre = stashed(mean(values, axes), stash);
  const Tensor deviation = stashed(values - centre, stash);
  const Tensor variance = mean_square(deviation, axes, stash);
  return {stashed(deviation / root_of(variance, epsilon, stash), stash), centre, variance};
}

Tensor affine(const Tensor& x, const Tensor& scale, const Tensor& bias) {
  const Tensor scaled = scale ? x * scale : x;
  return bias ? scaled + bias : scaled;
}

Tensor per_channel(const Tensor& values, const Tensor& images) {
  if (!values) return values;
  Tensor result = values;
  while (result.rank() < images.rank() - 1) result = insert_axis(result, -1);
  return result;
}

Tensor batch_norm(const Tensor& x, const BatchStatistics& statistics, const Tensor& scale,
                  const Tensor& bias, double epsilon) {
  const Tensor factor = scale / sqrt(statistics.variance + epsilon);
  return folded_norm(x, per_channel(statistics.mean, x), per_channel(factor, x),
                     per_channel(bias, x));
}

Tensor folded_norm(const Tensor& x, const Tensor& mean, const Tensor& factor, const Tensor& bias) {
  return x * factor + (bias - mean * factor);
}

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& scale, const Tensor& bias,
                  double epsilon, Format stash) {
  if (groups < 1 || x.size(1) % groups != 0) {
    throw OpError("{} channels do not divide into {} groups", x.size(1), groups);
  }
  const int64_t members = x.size(1) / groups;
  const int64_t area = element_count(IntSpan(x.shape()).subspan(2));
  const Tensor grouped = reshape(x, {x.size(0), groups, members, area});
  const auto spread = [&](const Tensor& values) {
    return reshape(values, {groups, values.size() == groups ? 1 : members, 1});
  };
  const Tensor standard =
      as_kernel_standardises(grouped, standardise(grouped, Ints{2, 3}, epsilon, stash), epsilon);
  return reshape(affine(standard, spread(scale), spread(bias)), x.shape());
}

Tensor root_mean_square(const Tensor& x, IntSpan axes, double epsilon, Format stash) {
  return root_of(mean_square(stashed(x, stash), axes, stash), epsilon, stash);
}

Tensor rms_norm(const Tensor& x, IntSpan axes, double epsilon, Format stash) {
  return stashed(stashed(x, stash) / root_mean_square(x, axes, epsilon, stash), stash);
}

Tensor lp_normalize(const Tensor& x, int64_t axis, int64_t p) {
  if (p != 1 && p != 2) throw OpError("p must be 1 or 2, but is {}", p);
  const Tensor norm = p == 1 ? sum(abs(x), Ints{axis}) : sqrt(sum(x * x, Ints{axis}));
  return select(logical_not(norm), norm, x / norm);
}

Tensor local_response_norm(const Tensor& x, const LocalResponse& response) {
  if (response.size < 1) throw OpError("size must be positive, but is {}", response.size);
  const int64_t channels = x.size(1);
  const Tensor squares = x * x;
  const Tensor total = clone(broadcast_to(scalar_like(x, 0), x.shape()));
  const int64_t last = std::min(response.size / 2, channels - 1);
  for (int64_t shift = -std::min((response.size - 1) / 2, channels - 1); shift <= last; ++shift) {
    const int64_t count = channels - std::abs(shift);
    const Tensor part = narrow(total, 1, std::max<int64_t>(-shift, 0), count);
    copy_into(part, part + narrow(squares, 1, std::max<int64_t>(shift, 0), count));
  }
  const Tensor base = total * (response.alpha / static_cast<double>(response.size)) + response.bias;
  return x / power(base, scalar_like(x, response.beta));
}

}  // namespace opdiff::ops
