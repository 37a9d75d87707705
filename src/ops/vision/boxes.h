#pragma once

// A detector's last steps. A box is [y1, x1, y2, x2].

#include <limits>

#include "tensor/tensor.h"

namespace opdiff::ops {

struct Suppression {
  int64_t most;
  double overlap_above;  // of intersection over union
  double score_above = -std::numeric_limits<double>::infinity();
};

// The indices of the boxes that no better one overlaps, best first. They are chosen on the host.
Tensor non_max_suppression(const Tensor& boxes, const Tensor& scores, const Suppression& how);

// Samples a grid of `size` in each box, whose corners go from 0 to 1 across its image.
// The images are [batch, height, width, channels].
Tensor crop_and_resize(const Tensor& images, const Tensor& boxes, IntSpan image_of_box,
                       IntSpan size, double outside);

}  // namespace opdiff::ops
