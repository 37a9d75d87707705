#include "ops/layers/pooling.h"

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "ops/layers/convolution.h"
#include "ops/math/arithmetic.h"

namespace opdiff::ops {
namespace {

Tensor pool(Reduce op, const Tensor& images, const Window& window) {
  const double fill = op == Reduce::sum ? 0 : -std::numeric_limits<double>::infinity();
  return map_windows(images, window, fill,
                     [&](const Tensor& tile) { return entry(reduce_axis(op, tile, 1), 1, 0); });
}

}  // namespace

Tensor max_pool(const Tensor& images, const WindowSpec& spec) {
  return pool(Reduce::maximum, images, place_window(spec, images));
}

Tensor max_pool_indices(const Tensor& images, const WindowSpec& spec, bool column_major) {
  const Window window = place_window(spec, images);
  const Tensor winners = pool(Reduce::arg_maximum, images, window);
  const Shape plane(images.shape().begin() + 2, images.shape().end());
  Ints strides = dense_strides(column_major ? Shape(plane.rbegin(), plane.rend()) : plane);
  if (column_major) std::ranges::reverse(strides);

  Ints indices = winners.download().values<int64_t>();
  Ints position(plane.size(), 0);
  int64_t plane_start = 0;
  for (int64_t& index : indices) {
    const Ints element = unravel(index, window.kernel);
    index = plane_start;
    for (size_t axis = 0; axis < plane.size(); ++axis) {
      index += strides[axis] * (position[axis] * window.strides[axis] - window.pads_before[axis] +
                                element[axis] * window.dilations[axis]);
    }
    if (!next_index(position, window.output)) plane_start += element_count(plane);
  }
  return index_tensor(images.backend(), winners.shape(), std::move(indices));
}

Tensor sum_pool(const Tensor& images, const WindowSpec& spec) {
  return pool(Reduce::sum, images, place_window(spec, images));
}

Tensor average_pool(const Tensor& images, const WindowSpec& spec, bool count_padding) {
  Window window = place_window(spec, images);
  const Tensor sums = pool(Reduce::sum, images, window);
  // Pooling ones counts the terms. What hangs over even the padding never counts.
  Shape counted = join(Ints{1, 1}, IntSpan(images.shape()).subspan(2));
  for (size_t axis = 0; count_padding && axis < window.kernel.size(); ++axis) {
    counted[axis + 2] += std::exchange(window.pads_before[axis], 0) + window.pads_after[axis];
  }
  const Tensor terms = pool(Reduce::sum, full(images.backend(), DType::i64, counted, 1), window);
  return sums / cast(terms, sums.dtype());
}

Tensor max_pool_gradient(const Tensor& images, const Tensor& gradient, const WindowSpec& spec) {
  const Tensor winners = max_pool_indices(images, spec, false);
  const Tensor zeros = broadcast_to(scalar_like(gradient, 0), {images.size(), 1});
  return reshape(scatter_rows(zeros, winners.download().values<int64_t>(), gradient, Reduce::sum),
                 images.shape());
}

Tensor average_pool_gradient(const Shape& images, const Tensor& gradient, const WindowSpec& spec) {
  if (images.size() < 3) throw OpError("{} is no shape of images", to_string(images));
  const auto ones = [&](IntSpan sizes) {
    return broadcast_to(scalar_like(gradient, 1), join(Ints{1, 1}, sizes));
  };
  const IntSpan plane = IntSpan(images).subspan(2);
  const Tensor shares = gradient / sum_pool(ones(plane), spec);
  // Each plane is an image of its own, under a filter of ones.
  const Ints planes{images[0] * images[1], 1};
  const Tensor spread = convolution_input_gradient(
      join(planes, plane), ones(spec.kernel),
      reshape(shares, join(planes, IntSpan(shares.shape()).subspan(2))), {spec});
  return reshape(spread, images);
}

}  // namespace opdiff::ops
