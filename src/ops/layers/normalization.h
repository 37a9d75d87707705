#pragma once

// Images are [batch, channels, spatial...]. A scale or bias may be absent.

#include "tensor/tensor.h"

namespace opdiff::ops {

struct Standardised {
  Tensor values;
  Tensor mean;
  Tensor variance;
};
// (x - mean) / sqrt(variance + epsilon), with the variance taken in a second pass. Here and
// below, `stash` is the format of those steps.
Standardised standardise(const Tensor& x, IntSpan axes, double epsilon,
                         Format stash = Format::fp32);

Tensor affine(const Tensor& x, const Tensor& scale, const Tensor& bias);

// Shapes a value for each channel so that it broadcasts against the images.
Tensor per_channel(const Tensor& values, const Tensor& images);

struct BatchStatistics {
  Tensor mean;
  Tensor variance;
};
Tensor batch_norm(const Tensor& x, const BatchStatistics& statistics, const Tensor& scale,
                  const Tensor& bias, double epsilon);

// (x - mean) * factor + bias, rounded as runtimes do it, which fold the mean into the bias.
Tensor folded_norm(const Tensor& x, const Tensor& mean, const Tensor& factor, const Tensor& bias);

// The scale and the bias have a value for each channel, or for each group.
Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& scale, const Tensor& bias,
                  double epsilon, Format stash = Format::fp32);

Tensor root_mean_square(const Tensor& x, IntSpan axes, double epsilon, Format stash = Format::fp32);
Tensor rms_norm(const Tensor& x, IntSpan axes, double epsilon, Format stash = Format::fp32);

// Divides by the 1-norm or the 2-norm. A line of zeros stays so.
Tensor lp_normalize(const Tensor& x, int64_t axis, int64_t p);

struct LocalResponse {
  int64_t size;
  double alpha;
  double beta;
  double bias;
};
Tensor local_response_norm(const Tensor& x, const LocalResponse& response);

}  // namespace opdiff::ops
