#include "ops/layers/convolution.h"

#include <algorithm>

#include "core/error.h"
#include "ops/layers/normalization.h"
#include "ops/math/arithmetic.h"
#include "tensor/inner_values.h"
#include "tensor/large/host_kernels.h"
#include "tensor/product_rule.h"

namespace opdiff::ops {
namespace {

WindowSpec window_for(const Tensor& images, const Tensor& weights, const Convolution& spec,
                      bool transposed) {
  const int64_t groups = spec.groups;
  if (groups < 1 || weights.rank() != images.rank() || images.size(1) % groups != 0 ||
      weights.size(0) % groups != 0 ||
      images.size(1) / (transposed ? 1 : groups) != weights.size(transposed ? 0 : 1)) {
    throw OpError("weights {} in {} groups do not fit an input of {}", to_string(weights.shape()),
                  groups, to_string(images.shape()));
  }
  WindowSpec window = spec.window;
  window.kernel.assign(weights.shape().begin() + 2, weights.shape().end());
  if (!spec.window.kernel.empty() && spec.window.kernel != window.kernel) {
    throw OpError("its kernel is declared as {}, but the weights are {}",
                  to_string(spec.window.kernel), to_string(weights.shape()));
  }
  return window;
}

bool is_pointwise(const Window& window, const Tensor& images) {
  const auto all = [](const Ints& values, int64_t value) {
    return std::ranges::count(values, value) == std::ssize(values);
  };
  return all(window.kernel, 1) && all(window.strides, 1) && all(window.pads_before, 0) &&
         std::ranges::equal(window.output, IntSpan(images.shape()).subspan(2));
}

bool has_short_cuts(const Tensor& x) {
  const Arithmetic& how = x.backend().arithmetic();
  return HostKernels::of(x.backend()) != nullptr && is_float(x.dtype()) && how.rule == nullptr &&
         how.inner == InnerValues::none;
}

Tensor with_bias(const Tensor& sums, const Tensor& bias) {
  if (!bias) return sums;
  if (!has_short_cuts(sums) || bias.dtype() != sums.dtype() || sums.size() == 0)
    return kernel_value(InnerValues::product, sums) + bias;
  // Nothing else holds the sums yet.
  sums.backend().binary(Binary::add, sums.view(), broadcast_to(bias, sums.shape()).view(),
                        sums.view());
  return sums;
}

// Absent if the backend has no kernel for it.
Tensor depthwise(const Tensor& images, const Tensor& filters, const Tensor& bias,
                 const Window& window) {
  Backend& backend = images.backend();
  const int64_t outputs = filters.size(0) * filters.size(1);
  const Tensor offsets = bias ? bias : full(backend, images.dtype(), {outputs}, 0);
  if (!has_short_cuts(images) || images.size() == 0 || filters.dtype() != images.dtype() ||
      offsets.dtype() != images.dtype() || offsets.size() != outputs)
    return {};
  Tensor out(backend, images.dtype(), join(Ints{images.size(0), outputs}, window.output));
  const auto plain = [](const Tensor& x) { return aligned(dense(x)); };
  if (out.size() == 0 || !HostKernels::of(backend)->convolve_channels(
                             window, plain(product_operand(images)).view(),
                             plain(reshape(filters, {outputs, filters.size(2)})).view(),
                             plain(offsets).view(), out.view()))
    return {};
  backend.count_multiplications(static_cast<double>(out.size() * filters.size(2)));
  return out;
}

Tensor correlate(const Tensor& given, const Tensor& weights, const Tensor& bias,
                 const Window& window, int64_t groups) {
  ProductRule* rule = given.backend().arithmetic().rule;
  const Tensor images = rule != nullptr ? rule->before_patches(given, weights) : given;
  const int64_t outputs = weights.size(0);
  const int64_t depth = element_count(IntSpan(weights.shape()).subspan(1));
  const Tensor filters = product_operand(reshape(weights, {groups, outputs / groups, depth}));
  if (groups > 1 && groups == images.size(1)) {
    if (Tensor result = depthwise(images, filters, bias, window)) return result;
  }
  if (is_pointwise(window, images)) {
    const Tensor columns =
        reshape(images, {images.size(0), groups, depth, element_count(window.output)});
    const Shape shape = join(Ints{images.size(0), outputs}, window.output);
    return with_bias(reshape(matmul(filters, columns), shape), per_channel(bias, images));
  }
  const Tensor offsets = bias ? reshape(bias, {outputs, 1}) : bias;
  return map_windows(product_operand(images), window, 0, [&](const Tensor& tile) {
    const Tensor sums = matmul(filters, reshape(tile, {groups, depth, tile.size(2)}));
    return with_bias(reshape(sums, {outputs, tile.size(2)}), offsets);
  });
}

// Puts stride - 1 zeros between neighbours.
Tensor spread_out(const Tensor& images, const Ints& strides) {
  Shape shape = images.shape();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    shape[axis + 2] = element_count(Ints{shape[axis + 2] - 1, strides[axis]}) + 1;
  }
  Tensor result = clone(full(images.backend(), images.dtype(), shape, 0));
  Tensor grid = result;
  for (int64_t axis = 2; axis < images.rank(); ++axis) {
    grid = narrow(grid, axis, 0, images.size(axis), strides[axis - 2]);
  }
  copy_into(grid, images);
  return result;
}

// The same filters as those of an ordinary convolution.
Tensor mirrored(const Tensor& weights, int64_t groups) {
  const IntSpan kernel = IntSpan(weights.shape()).subspan(2);
  const int64_t inputs = weights.size(0) / groups;
  const Tensor grouped = reshape(weights, {groups, inputs, weights.size(1), element_count(kernel)});
  return reshape(flip(move_axis(grouped, 1, 2), 3),
                 join(Ints{groups * weights.size(1), inputs}, kernel));
}

void require_result_of(const Window& window, const Tensor& images, const Tensor& gradient) {
  if (gradient.shape() != join(Ints{images.size(0), gradient.size(1)}, window.output)) {
    throw OpError("a gradient of {} does not fit an input of {}", to_string(gradient.shape()),
                  to_string(images.shape()));
  }
}

}  // namespace

Tensor convolve(const Tensor& images, const Tensor& weights, const Tensor& bias,
                const Convolution& spec) {
  const Window window = place_window(window_for(images, weights, spec, false), images);
  return correlate(images, weights, bias, window, spec.groups);
}

Tensor convolve_transposed(const Tensor& images, const Tensor& weights, const Tensor& bias,
                           const Convolution& spec) {
  Window window = unplaced_window(window_for(images, weights, spec, true), images);
  const size_t axes = window.kernel.size();
  const Ints extra = spec.output_padding.empty() ? Ints(axes, 0) : spec.output_padding;
  if (extra.size() != axes || (!spec.output_shape.empty() && spec.output_shape.size() < axes)) {
    throw OpError("its output padding or shape does not have {} spatial axes", axes);
  }
  const Tensor spread = spread_out(images, window.strides);
  const Padding padding = spec.window.padding;
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t whole = spread.shape()[axis + 2] + extent(window, axis) - 1 + extra[axis];
    int64_t cut_before = window.pads_before[axis];
    int64_t size = whole - cut_before - window.pads_after[axis];
    if (!spec.output_shape.empty() || padding != Padding::given) {
      size = spec.output_shape.empty() ? images.shape()[axis + 2] * window.strides[axis]
                                       : IntSpan(spec.output_shape).last(axes)[axis];
      const int64_t cut = std::max<int64_t>(whole - size, 0);
      cut_before = padding == Padding::same_upper ? cut / 2 : cut - cut / 2;
    }
    window.output.push_back(size);
    window.pads_before[axis] = extent(window, axis) - 1 - cut_before;
    window.strides[axis] = 1;
  }
  return correlate(spread, mirrored(weights, spec.groups), bias, window, spec.groups);
}

Tensor convolution_input_gradient(const Shape& images, const Tensor& weights,
                                  const Tensor& gradient, const Convolution& spec) {
  Tensor blank = broadcast_to(scalar_like(gradient, 0), images);
  Window window = place_window(window_for(blank, weights, spec, false), blank);
  require_result_of(window, blank, gradient);
  if (gradient.size() == 0) return blank;
  const Tensor spread = spread_out(gradient, window.strides);
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    window.output[axis] = images[axis + 2];
    window.pads_before[axis] = extent(window, axis) - 1 - window.pads_before[axis];
    window.strides[axis] = 1;
  }
  return correlate(spread, mirrored(weights, spec.groups), {}, window, spec.groups);
}

Tensor convolution_weight_gradient(const Tensor& images, const Tensor& gradient,
                                   const Convolution& spec) {
  const Window window = place_window(spec.window, images);
  require_result_of(window, images, gradient);
  const int64_t groups = spec.groups;
  if (groups < 1 || images.size(1) % groups != 0 || gradient.size(1) % groups != 0) {
    throw OpError("{} and {} do not divide into {} groups", to_string(images.shape()),
                  to_string(gradient.shape()), groups);
  }
  const Shape shape = join(Ints{gradient.size(1), images.size(1) / groups}, window.kernel);
  const int64_t depth = element_count(IntSpan(shape).subspan(1));
  const int64_t columns = images.size(0) * element_count(window.output);
  const Tensor operand = product_operand(images);
  const Tensor rows = reshape(move_axis(gradient, 1, 0), {groups, shape[0] / groups, columns});
  Tensor total = broadcast_to(scalar_like(images, 0), shape);
  const int64_t tile = tile_columns(images, window);
  for (int64_t first = 0; first < columns; first += tile) {
    const int64_t count = std::min(tile, columns - first);
    const Tensor patches =
        reshape(unfold(operand, window, first, count, 0), {groups, depth, count});
    total = total + reshape(matmul(narrow(rows, 2, first, count), move_axis(patches, 1, 2)), shape);
  }
  return total;
}

}  // namespace opdiff::ops
