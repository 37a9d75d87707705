#include "ops/vision/sampling.h"
#include "import/onnx/ops/op_table.h"
#include "import/onnx/ops/windows.h"
#include "ops/layers/normalization.h"
#include "ops/math/arithmetic.h"
#include "ops/vision/boxes.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

Lowering bind_grid_sample(Binding& node) {
  const Sampling how{node.choice<Interpolation>("mode", {{"linear", Interpolation::linear},
                                                         {"bilinear", Interpolation::linear},
                                                         {"nearest", Interpolation::nearest},
                                                         {"cubic", Interpolation::cubic},
                                                         {"bicubic", Interpolation::cubic}}),
                     node.choice<Outside>("padding_mode", {{"zeros", Outside::zeros},
                                                           {"border", Outside::border},
                                                           {"reflection", Outside::reflection}}),
                     node.flag("align_corners")};
  return [how](const Operands& in) { return grid_sample(in[0], in[1], how); };
}

Lowering bind_affine_grid(Binding& node) {
  return [corners = node.flag("align_corners")](const Operands& in) {
    const Ints sizes = in.integers(1);
    if (sizes.size() < 3) throw OpError("{} is no shape of images", to_string(sizes));
    return affine_grid(in[0], IntSpan(sizes).subspan(2), corners);
  };
}

Lowering bind_roi_align(Binding& node) {
  const RegionPooling how{
      {node.integer("output_height", 1), node.integer("output_width", 1)},
      node.integer("sampling_ratio", 0),
      node.real("spatial_scale", 1),
      node.opset() >= 16 && node.choice<bool>("coordinate_transformation_mode",
                                              {{"half_pixel", true}, {"output_half_pixel", false}}),
      node.choice<bool>("mode", {{"avg", false}, {"max", true}})};
  return [how](const Operands& in) { return align_regions(in[0], in[1], in.integers(2), how); };
}

Lowering bind_deform_conv(Binding& node) {
  return
      [spec = convolution_of(node), groups = node.integer("offset_group", 1)](const Operands& in) {
        const Tensor sums = convolve_deformed(in[0], in[1], {in[2], in.optional(4), groups}, spec);
        return affine(sums, {}, per_channel(in.optional(3), sums));
      };
}

Tensor corners_from_centres(const Tensor& boxes) {
  const Tensor centres = narrow(boxes, -1, 0, 2);
  const Tensor halves = narrow(boxes, -1, 2, 2) * 0.5;
  return concat(Tensors{centres - halves, centres + halves}, -1);
}

Lowering bind_suppression(Binding& node) {
  node.yields(DType::i64);
  node.keeps_exact({3, 4});
  return [centred = node.flag("center_point_box")](const Operands& in) {
    // Runtimes hold the overlap against its threshold in FP32, where one that equals it stays.
    const double overlap = in.has(3) ? in.scalar<double>(3) : 0;
    const Suppression how{in.has(2) ? in.scalar<int64_t>(2) : 0, overlap * (1 + 0x1p-23),
                          in.has(4) ? in.scalar<double>(4) : -HUGE_VAL};
    const Tensor boxes = centred ? corners_from_centres(in[0]) : in[0];
    Ints rows;
    for (int64_t sample = 0; sample < in[1].size(0); ++sample) {
      for (int64_t kind = 0; kind < in[1].size(1); ++kind) {
        const Tensor chosen = non_max_suppression(entry(boxes, 0, sample),
                                                  entry(entry(in[1], 0, sample), 0, kind), how);
        for (const int64_t box : chosen.download().values<int64_t>())
          rows.insert(rows.end(), {sample, kind, box});
      }
    }
    return index_tensor(boxes.backend(), {std::ssize(rows) / 3, 3}, rows);
  };
}

}  // namespace

OpRows sampling_ops() {
  return {
      {"GridSample", Role::general, bind_grid_sample},
      {"AffineGrid", Role::general, bind_affine_grid},
      {"RoiAlign", Role::general, bind_roi_align},
      {"DeformConv", Role::product, bind_deform_conv},
      {"NonMaxSuppression", Role::general, bind_suppression},
  };
}

}  // namespace opdiff::onnx
