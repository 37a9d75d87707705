// Images are [batch, height, width, channels].

#include <algorithm>
#include <cmath>

#include "import/tensorflow/ops/op_table.h"
#include "ops/layers/linear.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/indexing.h"
#include "ops/vision/boxes.h"
#include "ops/vision/resize.h"
#include "ops/vision/sampling.h"

namespace opdiff::tf {
namespace {

using namespace ops;

Ints height_and_width(const Operands& in, size_t input) {
  Ints size = in.integers(input);
  if (in[0].rank() != 4 || size.size() != 2 || std::ranges::min(size) < 1) {
    throw OpError("cannot resize {} to {}", to_string(in[0].shape()), to_string(size));
  }
  return size;
}

Tensor as_floats(const Tensor& x) { return is_float(x.dtype()) ? x : cast(x, x.backend().real()); }

Alignment alignment_of(Binding& node) {
  const bool centres = node.flag("half_pixel_centers");
  if (node.flag("align_corners")) return Alignment::align_corners;
  return centres ? Alignment::half_pixel : Alignment::asymmetric;
}

Lowering bind_bilinear(Binding& node) {
  node.yields(DType::f32);
  return [how = Resampling{Interpolation::linear, alignment_of(node)}](const Operands& in) {
    const Ints size = height_and_width(in, 1);
    Tensor x = as_floats(in[0]);
    for (const int64_t axis : {1, 2}) {
      const double scale = static_cast<double>(size[axis - 1]) / static_cast<double>(x.size(axis));
      x = resize_axis(x, axis, size[axis - 1], scale, how);
    }
    return x;
  };
}

// In FP32, and by the old size over the new: that decides the positions which fall on a border.
Ints nearest_sources(int64_t from, int64_t to, Alignment alignment) {
  const int64_t ends = alignment == Alignment::align_corners && to > 1 ? 1 : 0;
  const float step = static_cast<float>(from - ends) / static_cast<float>(to - ends);
  const float shift = alignment == Alignment::half_pixel ? 0.5 : 0;
  Ints sources;
  for (int64_t at = 0; at < to; ++at) {
    const float position = (static_cast<float>(at) + shift) * step;
    const float source = alignment == Alignment::align_corners ? std::round(position) : position;
    sources.push_back(std::min(static_cast<int64_t>(source), from - 1));
  }
  return sources;
}

Lowering bind_nearest(Binding& node) {
  return [alignment = alignment_of(node)](const Operands& in) {
    const Ints size = height_and_width(in, 1);
    // Lets the memory limit refuse an absurd size before the host builds its tables.
    const Tensor reserved(in[0].backend(), DType::i64, {std::ranges::max(size)});
    const Tensor rows = take(in[0], 1, nearest_sources(in[0].size(1), size[0], alignment));
    return take(rows, 2, nearest_sources(rows.size(2), size[1], alignment));
  };
}

// Resizing an axis is a product with a matrix, which resizing the identity gives. The gradient is
// the product with its transpose.
Lowering bind_bilinear_gradient(Binding& node) {
  node.keeps_exact({1});
  return [how = Resampling{Interpolation::linear, alignment_of(node)}](const Operands& in) {
    if (in[0].rank() != 4 || in[1].rank() != 4)
      throw OpError("{} is no gradient of {}", to_string(in[0].shape()), to_string(in[1].shape()));
    Tensor gradient = in[0];
    for (const int64_t axis : {1, 2}) {
      const int64_t from = in[1].size(axis);
      const int64_t to = gradient.size(axis);
      const Tensor places = index_tensor(gradient.backend(), {from}, iota(0, from));
      const Tensor weights = resize_axis(cast(one_hot(places, from, 1), gradient.dtype()), 0, to,
                                         static_cast<double>(to) / static_cast<double>(from), how);
      gradient = move_axis(matmul(move_axis(gradient, axis, -1), weights), -1, axis);
    }
    return gradient;
  };
}

Lowering bind_nearest_gradient(Binding& node) {
  return [alignment = alignment_of(node)](const Operands& in) {
    const Ints size = height_and_width(in, 1);
    Tensor gradient = in[0];
    for (const int64_t axis : {1, 2}) {
      const Tensor lines = move_axis(gradient, axis, 0);
      Shape shape = lines.shape();
      const int64_t width = element_count(IntSpan(shape).subspan(1));
      shape[0] = size[axis - 1];
      const Tensor sums = scatter_rows(broadcast_to(scalar_like(lines, 0), {shape[0], width}),
                                       nearest_sources(shape[0], lines.size(0), alignment),
                                       reshape(lines, {lines.size(0), width}), Reduce::sum);
      gradient = move_axis(reshape(sums, shape), 0, axis);
    }
    return gradient;
  };
}

// Where a position outside an axis reads, by TensorFlow's rules for each fill mode.
Tensor folded_inside(const Tensor& position, int64_t size, const std::string& mode) {
  if (mode == "CONSTANT") return position;
  const auto length = static_cast<double>(size);
  Tensor inside = position;
  if (mode == "WRAP") {
    // It counts the turns by one length, and takes them off by another.
    const Tensor turns = unary(Unary::floor, abs(position) / std::max(length - 1, 1.0));
    inside = select(position < 0, position + (turns + 1) * length, position - turns * length);
  }
  if (mode == "REFLECT") {
    const Tensor once = floored_remainder(position, scalar_like(position, 2 * length));
    const Tensor back = -once + (2 * length - 1);
    inside = select(once < length, once, back);
  }
  const Tensor is_outside = maximum(position<0, position> length - 1);
  return clamp(select(is_outside, inside, position), 0, length - 1);
}

// Each output pixel (x, y) reads the input at (a0 x + a1 y + a2, b0 x + b1 y + b2), over
// c0 x + c1 y + 1.
Lowering bind_projective(Binding& node) {
  const std::string mode = node.text("fill_mode", "CONSTANT");
  const std::string method = node.text("interpolation");
  if (!is_among("CONSTANT NEAREST REFLECT WRAP", mode))
    throw UnsupportedError("fill_mode=\"{}\"", mode);
  node.keeps_exact({1, 3});
  return [mode, picks = method == "NEAREST"](const Operands& in) {
    const Ints size = height_and_width(in, 2);
    const Tensor images = as_floats(in[0]);
    const Shape grid{images.size(0), size[0], size[1]};
    const Tensor x = cast(coordinates(images.backend(), grid, 2), images.dtype());
    const Tensor y = cast(coordinates(images.backend(), grid, 1), images.dtype());
    if (in[1].rank() != 2 || in[1].size(1) != 8)
      throw OpError("its transforms have shape {}", to_string(in[1].shape()));
    const auto term = [&](int64_t at) { return insert_axis(narrow(in[1], 1, at, 1), -1); };
    const Tensor divisor = term(6) * x + term(7) * y + 1;
    Tensors positions;
    for (const int64_t axis : {1, 2}) {
      const int64_t first = axis == 1 ? 3 : 0;
      const Tensor read = (term(first) * x + term(first + 1) * y + term(first + 2)) / divisor;
      Tensor position = folded_inside(read, images.size(axis), mode);
      if (picks) position = unary(Unary::sign, position) * unary(Unary::floor, abs(position) + 0.5);
      positions.push_back(reshape(broadcast_to(position, grid), {grid[0], grid[1] * grid[2]}));
    }
    const Sampling how{picks ? Interpolation::nearest : Interpolation::linear};
    const Tensor fill = in.has(3) ? in[3] : scalar_like(images, 0);
    const Tensor samples = sample_pixels(move_axis(images - fill, 3, 1), positions, how) + fill;
    return reshape(transposed(samples), join(grid, Ints{images.size(3)}));
  };
}

Lowering bind_crop_and_resize(Binding& node) {
  const std::string method = node.text("method", "bilinear");
  if (method != "bilinear") throw UnsupportedError("method=\"{}\"", method);
  node.yields(DType::f32);
  node.keeps_exact({1});
  return [outside = node.real("extrapolation_value", 0)](const Operands& in) {
    return crop_and_resize(as_floats(in[0]), in[1], in.integers(2), height_and_width(in, 3),
                           outside);
  };
}

Lowering bind_suppression(Binding& node) {
  node.yields(DType::i32);
  node.keeps_exact({3, 4});
  return [overlap = node.real("iou_threshold", 0.5)](const Operands& in) {
    Suppression how{in.scalar<int64_t>(2), in.has(3) ? in.scalar<double>(3) : overlap};
    if (in.has(4)) how.score_above = in.scalar<double>(4);
    return non_max_suppression(in[0], in[1], how);
  };
}

}  // namespace

OpRows image_ops() {
  return {
      {"ResizeBilinear", Role::general, bind_bilinear},
      {"ResizeNearestNeighbor", Role::move, bind_nearest},
      {"ResizeBilinearGrad", Role::sum, bind_bilinear_gradient},
      {"ResizeNearestNeighborGrad", Role::sum, bind_nearest_gradient},
      {"ImageProjectiveTransformV2 ImageProjectiveTransformV3", Role::general, bind_projective,
       "dtype"},
      {"CropAndResize", Role::general, bind_crop_and_resize},
      {"NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3", Role::general, bind_suppression,
       ""},
  };
}

}  // namespace opdiff::tf
