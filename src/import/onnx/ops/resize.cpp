#include <algorithm>
#include <cmath>

#include "import/onnx/ops/op_table.h"
#include "ops/vision/resize.h"
#include "tensor/primitives.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

// ONNX Runtime's, which lets a tie survive the rounding of its coordinate (onnxruntime#28291).
constexpr double tie_width = 1e-6;

enum class Aspect : uint8_t { stretch, not_larger, not_smaller };

struct Resize {
  Resampling how;
  Ints axes;
  Aspect aspect = Aspect::stretch;
  std::vector<double> region;  // the starts, then the ends
  bool shrinks_by_ceiling = false;

  Resampling of_axis(size_t at, size_t axis_count, double scale) const {
    if (shrinks_by_ceiling && scale < 1) return {how.interpolation, how.alignment, Nearest::ceil};
    if (how.alignment != Alignment::tf_crop_and_resize) return how;
    if (region.size() != 2 * axis_count)
      throw OpError("its region has {} values for {} axes", region.size(), axis_count);
    Resampling cropping = how;
    cropping.start = region[at];
    cropping.end = region[at + axis_count];
    return cropping;
  }
};

Interpolation interpolation_of(Binding& node) {
  return node.choice<Interpolation>("mode", {{"nearest", Interpolation::nearest},
                                             {"linear", Interpolation::linear},
                                             {"bilinear", Interpolation::linear},
                                             {"cubic", Interpolation::cubic}});
}

Ints axes_of(const Resize& spec, const Tensor& x, size_t count) {
  Ints axes = spec.axes.empty() ? iota(0, x.rank()) : spec.axes;
  if (axes.size() != count)
    throw OpError("{} scales or sizes do not fit {} axes", count, axes.size());
  return axes;
}

Tensor interpolable(const Tensor& x, const Resize& spec) {
  const bool blends = spec.how.interpolation != Interpolation::nearest;
  return blends && !is_float(x.dtype()) ? cast(x, x.backend().real()) : x;
}

Tensor resize_by(const Tensor& x, const std::vector<double>& scales, const Resize& spec) {
  const Ints axes = axes_of(spec, x, scales.size());
  Tensor result = interpolable(x, spec);
  for (size_t at = 0; at < axes.size(); ++at) {
    // Runtimes take this product in FP32, where 10 x 0.7 is 7.
    const float size = static_cast<float>(x.size(axes[at])) * static_cast<float>(scales[at]);
    result = resize_axis(result, axes[at], convert<int64_t>(size), scales[at],
                         spec.of_axis(at, axes.size(), scales[at]));
  }
  return result;
}

Tensor resize_to(const Tensor& x, const Ints& sizes, const Resize& spec) {
  const Ints axes = axes_of(spec, x, sizes.size());
  const auto old_size = [&](size_t at) { return static_cast<double>(x.size(axes[at])); };
  std::vector<double> scales(sizes.begin(), sizes.end());
  for (size_t at = 0; at < axes.size(); ++at) scales[at] /= old_size(at);
  if (spec.aspect != Aspect::stretch && !scales.empty()) {
    const auto [least, most] = std::ranges::minmax(scales);
    std::ranges::fill(scales, spec.aspect == Aspect::not_larger ? least : most);
  }
  Tensor result = interpolable(x, spec);
  for (size_t at = 0; at < axes.size(); ++at) {
    const auto size = convert<int64_t>(std::round(scales[at] * old_size(at)));
    result =
        resize_axis(result, axes[at], size, scales[at], spec.of_axis(at, axes.size(), scales[at]));
  }
  return result;
}

// Also Resize in opset 10.
Lowering bind_upsample(Binding& node) {
  // Opset 10 leaves the rounding unsaid; its own test of shrinking rounds up.
  const Resize spec{.how = {interpolation_of(node)}, .shrinks_by_ceiling = true};
  node.keeps_exact({1});
  return [spec, scales = node.reals("scales")](const Operands& in) {
    return resize_by(in[0], scales.empty() ? in[1].download().values<double>() : scales, spec);
  };
}

Lowering bind_resize(Binding& node) {
  if (node.opset() < 11) return bind_upsample(node);
  node.keeps_exact({1, 2});
  const Resize spec{
      {interpolation_of(node),
       node.choice<Alignment>("coordinate_transformation_mode",
                              {{"half_pixel", Alignment::half_pixel},
                               {"half_pixel_symmetric", Alignment::half_pixel_symmetric},
                               {"pytorch_half_pixel", Alignment::pytorch_half_pixel},
                               {"tf_half_pixel_for_nn", Alignment::tf_half_pixel_for_nn},
                               {"align_corners", Alignment::align_corners},
                               {"asymmetric", Alignment::asymmetric},
                               {"tf_crop_and_resize", Alignment::tf_crop_and_resize}}),
       node.choice<Nearest>("nearest_mode", {{"round_prefer_floor", Nearest::round_prefer_floor},
                                             {"round_prefer_ceil", Nearest::round_prefer_ceil},
                                             {"floor", Nearest::floor},
                                             {"ceil", Nearest::ceil}}),
       node.real("cubic_coeff_a", -0.75F), node.flag("exclude_outside"), node.flag("antialias"), 0,
       1, node.real("extrapolation_value", 0), tie_width},
      node.integers("axes"),
      node.choice<Aspect>("keep_aspect_ratio_policy", {{"stretch", Aspect::stretch},
                                                       {"not_larger", Aspect::not_larger},
                                                       {"not_smaller", Aspect::not_smaller}})};
  return [plain = spec](const Operands& in) {
    Resize spec = plain;
    if (in.has(1)) spec.region = in[1].download().values<double>();
    if (in.has(3) && in[3].size() > 0) return resize_to(in[0], in.integers(3), spec);
    return resize_by(in[0], in[2].download().values<double>(), spec);
  };
}

}  // namespace

OpRows resize_ops() {
  return {{"Resize", Role::general, bind_resize}, {"Upsample", Role::general, bind_upsample}};
}

}  // namespace opdiff::onnx
