#pragma once

// A signal's last axis holds its real part, and perhaps its imaginary part.

#include <span>

#include "tensor/tensor.h"

namespace opdiff::ops {

struct Fourier {
  int64_t axis;
  int64_t length;  // the signal is cut, or padded with zeros
  bool inverse;
  bool onesided;  // the spectrum is the first half of a real signal's
};
// By its definition, in quadratic time.
Tensor fourier(const Tensor& x, const Fourier& how);

// [batch, samples, parts] -> [batch, frames, length, parts]
Tensor frames_of(const Tensor& x, int64_t length, int64_t step);

// The sum of coefficient k times the cosine of k turns over the window.
Tensor cosine_window(Backend& backend, int64_t size, std::span<const double> coefficients,
                     bool periodic);

struct MelBands {
  int64_t count;
  int64_t length;  // of the transform
  double sample_rate;
  double lowest;
  double highest;
};
// [length / 2 + 1, count]
Tensor mel_weights(Backend& backend, const MelBands& bands);

}  // namespace opdiff::ops
