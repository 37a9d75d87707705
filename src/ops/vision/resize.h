#pragma once

#include "tensor/tensor.h"

namespace opdiff::ops {

enum class Interpolation : uint8_t { nearest, linear, cubic };

// How an output position maps to the input, by ONNX's names.
enum class Alignment : uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  tf_half_pixel_for_nn,
  align_corners,
  asymmetric,
  tf_crop_and_resize,
};

enum class Nearest : uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil };

struct Resampling {
  Interpolation interpolation = Interpolation::nearest;
  Alignment alignment = Alignment::asymmetric;
  Nearest nearest = Nearest::floor;
  double cubic_coefficient = -0.75;
  bool exclude_outside = false;
  bool antialias = false;
  // For cropping: the part of the axis, from 0 to 1, and the value beyond its ends.
  double start = 0;
  double end = 1;
  double outside = 0;
  // For the nearest: how far from halfway between two entries a position still counts as a tie.
  double tie_width = 0;
};

// The scale is `size` over the old size, unless the size was rounded from it.
Tensor resize_axis(const Tensor& x, int64_t axis, int64_t size, double scale,
                   const Resampling& how);

}  // namespace opdiff::ops
