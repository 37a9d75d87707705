// Matrix products, convolutions and pools, with their gradients.

#include "import/aten/op_table.h"
#include "ops/layers/convolution.h"
#include "ops/layers/linear.h"
#include "ops/layers/pooling.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction.h"
#include "ops/movement/indexing.h"

namespace opdiff::aten {
namespace {

using namespace ops;

Row product_of(std::string_view ops, std::string_view arguments, const char* left,
               const char* right) {
  return {ops, arguments, [=](const Arguments& in) {
            Tensor sums = matrix_product(in[left], in[right]);
            if (!in.has("beta")) return sums;
            if (in.number("alpha") != 1) sums = sums * in["alpha"];
            // With a factor of zero the addend is not read, and may hold NaN.
            if (in.number("beta") == 0) return sums;
            return sums + (in.number("beta") == 1 ? in["self"] : in["self"] * in["beta"]);
          }};
}

// The operands are FP8, and have one scale each, or one for each row and column.
Results lower_scaled_product(const Arguments& in) {
  const Tensor a = in["self"];
  const Tensor b = in["mat2"];
  const Tensor of_rows = reshape(in["scale_a"], {in["scale_a"].size(), 1});
  const Tensor of_columns = reshape(in["scale_b"], {in["scale_b"].size()});
  if ((of_rows.size() != 1 && of_rows.size() != a.size(0)) ||
      (of_columns.size() != 1 && of_columns.size() != b.size(1)))
    throw UnsupportedError("scales for blocks");
  Tensor sums = matmul(a, b);
  if (in.is_bounding()) {
    // Tensor cores keep only 13 or 14 bits of an FP8 sum. This gives it such a radius.
    const Tensor reach =
        matmul(abs(a), abs(b)) * (0x1p9 * std::sqrt(static_cast<double>(a.size(1))));
    sums = sums + (dense(reach) * scalar_like(reach, 1) - reach);
  }
  sums = sums * of_rows * of_columns;
  return in.has("bias") ? sums + in["bias"] : sums;
}

WindowSpec window_of(const Arguments& in, size_t axes) {
  const Ints kernel = in.per_axis("kernel_size", axes);
  const Ints padding = in.per_axis("padding", axes);
  return {.kernel = kernel,
          .strides = in.has("stride") ? in.per_axis("stride", axes) : kernel,
          .dilations = in.per_axis("dilation", axes),
          .pads = join(padding, padding),
          .round_up = in.flag("ceil_mode")};
}

Convolution convolution_of(const Arguments& in) {
  const Tensor weights = in.raw("weight");
  if (weights.rank() < 3) throw OpError("{} is no shape of filters", to_string(weights.shape()));
  const auto axes = static_cast<size_t>(weights.rank() - 2);
  Convolution spec{window_of(in, axes), in.integer("groups")};
  spec.window.kernel.assign(weights.shape().begin() + 2, weights.shape().end());
  if (in.flag("transposed")) spec.output_padding = in.per_axis("output_padding", axes);
  return spec;
}

Results lower_convolution(const Arguments& in) {
  return (in.flag("transposed") ? convolve_transposed : convolve)(
      in["input"], in["weight"], in.optional("bias"), convolution_of(in));
}

Results lower_convolution_backward(const Arguments& in) {
  const Convolution spec = convolution_of(in);
  const Tensor incoming = in["grad_output"];
  const Tensor images = in["input"];
  Tensors gradients(3);
  if (in.wants(2)) gradients[2] = sum(incoming, join(Ints{0}, iota(2, incoming.rank())));
  if (!in.flag("transposed")) {
    if (in.wants(0))
      gradients[0] = convolution_input_gradient(images.shape(), in["weight"], incoming, spec);
    if (in.wants(1)) gradients[1] = convolution_weight_gradient(images, incoming, spec);
    return gradients;
  }
  // The output padding may leave room for windows that no input has made.
  Convolution back = spec;
  const Shape windows = place_window(spec.window, incoming).output;
  Tensor cut = incoming;
  for (size_t axis = 0; axis < windows.size(); ++axis) {
    const auto at = static_cast<int64_t>(axis) + 2;
    const int64_t extra = (windows[axis] - images.size(at)) * spec.window.strides.at(axis);
    int64_t& after = back.window.pads[windows.size() + axis];
    cut = narrow(cut, at, 0, cut.size(at) - std::max<int64_t>(extra - after, 0));
    after = std::max<int64_t>(after - extra, 0);
  }
  if (in.wants(0)) gradients[0] = convolve(cut, in["weight"], {}, back);
  // The two change roles in the ordinary convolution that this one is the transpose of.
  const Tensor& its_gradient = images;
  if (in.wants(1)) gradients[1] = convolution_weight_gradient(cut, its_gradient, back);
  return gradients;
}

// A pool also takes a single image.
Tensor batched(const Tensor& x, size_t axes) {
  return x.rank() == static_cast<int64_t>(axes) + 1 ? insert_axis(x, 0) : x;
}

// [images, channels, all the rest]
Tensor by_plane(const Tensor& x) {
  return reshape(x, {x.size(0), x.size(1), element_count(IntSpan(x.shape()).subspan(2))});
}

Rows pools(size_t axes, std::string_view maximum, std::string_view its_gradient,
           std::string_view average) {
  using In = const Arguments&;
  const auto lower_maximum = [axes](In in) {
    const Tensor images = batched(in["self"], axes);
    const Tensor planes = by_plane(images);
    const Tensor best = by_plane(max_pool(images, window_of(in, axes)));
    const auto area = static_cast<double>(planes.size(2));
    const Tensor chosen = clamp(reshape(in.raw("chosen"), best.shape()), 0, area - 1);
    const Tensor is_good = is_as_good(in, gather_elements(planes, chosen, 2), best);
    if (reduce(Reduce::minimum, is_good, Ints{0, 1, 2}).download().at<bool>(0))
      return Tensors{best, chosen};
    const Tensor own = by_plane(max_pool_indices(images, window_of(in, axes), false));
    return Tensors{best, select(is_good, chosen, truncated_remainder(own, scalar_like(own, area)))};
  };
  const auto lower_gradient = [axes](In in) {
    const Tensor blank = by_plane(batched(in.zeros(in.result().shape), axes));
    return scatter_elements(blank, by_plane(batched(in.raw("indices"), axes)),
                            by_plane(batched(in["grad_output"], axes)), 2, Reduce::sum);
  };
  const auto lower_average = [axes](In in) {
    const Tensor images = batched(in["self"], axes);
    if (in.has("divisor_override"))
      return sum_pool(images, window_of(in, axes)) / in["divisor_override"];
    return average_pool(images, window_of(in, axes), in.flag("count_include_pad"));
  };
  return {
      {maximum, "self kernel_size stride padding dilation ceil_mode chosen", lower_maximum,
       InnerRounding::none, 2},
      {its_gradient, "grad_output indices -self -kernel_size -stride -padding -dilation -ceil_mode",
       lower_gradient, InnerRounding::steps_and_sums},
      {average, "self kernel_size stride padding ceil_mode count_include_pad divisor_override",
       lower_average}};
}

}  // namespace

Rows product_rows() {
  Rows rows{
      product_of("mm bmm", "self mat2", "self", "mat2"),
      product_of("mv", "self vec", "self", "vec"),
      product_of("dot", "self tensor", "self", "tensor"),
      product_of("addmm", "mat1 mat2 self beta alpha", "mat1", "mat2"),
      product_of("addmv", "mat vec self beta alpha", "mat", "vec"),
      product_of("baddbmm", "batch1 batch2 self beta alpha", "batch1", "batch2"),
      {"_scaled_mm", "=self =mat2 bias =scale_a =scale_b -scale_result -use_fast_accum",
       lower_scaled_product, InnerRounding::none},
      {"convolution", "input weight bias stride padding dilation transposed output_padding groups",
       lower_convolution},
      {"convolution_backward",
       "grad_output input weight -bias_sizes stride padding dilation transposed output_padding "
       "groups -output_mask",
       lower_convolution_backward, InnerRounding::steps_and_sums, 3}};
  std::ranges::move(
      pools(2, "max_pool2d_with_indices", "max_pool2d_with_indices_backward", "avg_pool2d"),
      std::back_inserter(rows));
  std::ranges::move(
      pools(3, "max_pool3d_with_indices", "max_pool3d_with_indices_backward", "avg_pool3d"),
      std::back_inserter(rows));
  return rows;
}

}  // namespace opdiff::aten
