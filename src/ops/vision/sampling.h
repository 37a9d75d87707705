#pragma once

// Images [batch, channels, spatial...], read between their pixels at positions that data gives.

#include "ops/layers/convolution.h"
#include "ops/vision/resize.h"

namespace opdiff::ops {

enum class Outside : uint8_t { zeros, border, reflection };

struct Sampling {
  Interpolation interpolation = Interpolation::linear;
  Outside outside = Outside::zeros;
  bool align_corners = false;  // the ends of an axis are the centres of pixels, and not their edges
};

// Each axis has its positions [batch, count], in pixels. Gives [batch, channels, count].
Tensor sample_pixels(const Tensor& images, const Tensors& positions, const Sampling& how);

// The grid is [batch, output..., axes], the last axis first, and goes from -1 to 1.
Tensor grid_sample(const Tensor& images, const Tensor& grid, const Sampling& how);

// The grid that matrices [batch, axes, axes + 1] make of an output's positions.
Tensor affine_grid(const Tensor& matrices, IntSpan sizes, bool align_corners);

struct RegionPooling {
  Shape output;
  int64_t samples;  // along each axis of a bin; 0 for one to a pixel
  double scale;
  bool half_pixel;
  bool takes_maximum;
};
// The boxes are [x1, y1, x2, y2].
Tensor align_regions(const Tensor& images, const Tensor& boxes, IntSpan image_of_box,
                     const RegionPooling& how);

struct Deformation {
  Tensor offsets;  // [batch, groups x kernel elements x axes, output...]
  Tensor mask;     // likewise without the axes, or absent
  int64_t groups;
};
Tensor convolve_deformed(const Tensor& images, const Tensor& weights,
                         const Deformation& deformation, const Convolution& spec);

}  // namespace opdiff::ops
