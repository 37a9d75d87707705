// Images are [batch, height, width, channels].

#include <algorithm>
#include <cmath>

#include "import/tensorflow/ops/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/vision/boxes.h"
#include "ops/vision/resize.h"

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
      {"CropAndResize", Role::general, bind_crop_and_resize},
      {"NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3", Role::general, bind_suppression,
       ""},
  };
}

}  // namespace opdiff::tf
