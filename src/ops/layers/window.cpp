#include "ops/layers/window.h"

#include <algorithm>
#include <climits>

#include "core/error.h"
#include "tensor/primitives.h"

namespace opdiff::ops {
namespace {

// Unfolded elements in a tile: few enough for the last-level cache, enough for an efficient
// product.
constexpr int64_t tile_elements = int64_t{1} << 20;
constexpr int64_t least_columns = 256;

Ints per_axis(std::string_view name, const Ints& given, size_t count, int64_t least) {
  Ints values = given.empty() ? Ints(count, least) : given;
  const auto sound = [&](int64_t value) { return value >= least && value <= INT_MAX; };
  if (values.size() != count || !std::ranges::all_of(values, sound)) {
    throw OpError("its {} must be {} values of at least {}, but are {}", name, count, least,
                  to_string(given));
  }
  return values;
}

}  // namespace

int64_t extent(const Window& window, size_t axis) {
  return (window.kernel[axis] - 1) * window.dilations[axis] + 1;
}

Window unplaced_window(const WindowSpec& spec, const Tensor& images) {
  if (images.rank() < 3) {
    throw OpError("it takes [batch,channels,spatial...], but got {}", to_string(images.shape()));
  }
  const int64_t axes = images.rank() - 2;
  const Ints pads = per_axis("pads", spec.pads, 2 * axes, 0);
  return {per_axis("kernel sizes", spec.kernel, axes, 1),
          per_axis("strides", spec.strides, axes, 1),
          per_axis("dilations", spec.dilations, axes, 1),
          {pads.begin(), pads.begin() + axes},
          {pads.begin() + axes, pads.end()},
          {}};
}

Window place_window(const WindowSpec& spec, const Tensor& images) {
  Window window = unplaced_window(spec, images);
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const int64_t size = images.shape()[axis + 2];
    const int64_t stride = window.strides[axis];
    int64_t& before = window.pads_before[axis];
    int64_t& after = window.pads_after[axis];
    if (spec.padding != Padding::given) {
      const int64_t reach = (ceil_div(size, stride) - 1) * stride + extent(window, axis);
      const int64_t total = std::max<int64_t>(reach - size, 0);
      before = spec.padding == Padding::same_upper ? total / 2 : total - total / 2;
      after = total - before;
    }
    const int64_t room = size + before + after - extent(window, axis);
    if (room + (spec.round_up ? stride - 1 : 0) < 0) {
      throw OpError("a window of {} does not fit in {}", to_string(window.kernel),
                    to_string(images.shape()));
    }
    int64_t steps = spec.round_up ? ceil_div(room, stride) : room / stride;
    // Rounding up never adds a window that starts in the padding.
    if (spec.round_up && steps * stride >= size + before) --steps;
    window.output.push_back(steps + 1);
  }
  return window;
}

int64_t tile_columns(const Tensor& images, const Window& window) {
  const int64_t rows = element_count(join(Ints{images.size(1)}, window.kernel));
  return std::max(tile_elements / std::max<int64_t>(rows, 1), least_columns);
}

Tensor map_windows(const Tensor& images, const Window& window, double fill,
                   const std::function<Tensor(const Tensor&)>& function) {
  const int64_t batch = images.size(0);
  const int64_t positions = element_count(window.output);
  const int64_t columns = tile_columns(images, window);
  const Tensor empty = function(unfold(images, window, 0, 0, fill));
  const int64_t channels = empty.size(0);
  const Tensor result(images.backend(), empty.dtype(), join(Ints{batch, channels}, window.output));
  if (result.size() == 0) return result;

  // A tile is a few whole images, or an even share of one.
  const int64_t tile_images = std::max<int64_t>(columns / positions, 1);
  const int64_t tile_positions = ceil_div(positions, ceil_div(positions, columns));
  const Tensor planes = move_axis(reshape(result, {batch, channels, positions}), 0, 1);
  for (int64_t image = 0; image < batch; image += tile_images) {
    const int64_t count = std::min(tile_images, batch - image);
    for (int64_t position = 0; position < positions; position += tile_positions) {
      const int64_t width = std::min(tile_positions, positions - position);
      const Tensor tile = unfold(images, window, image * positions + position, count * width, fill);
      copy_into(narrow(narrow(planes, 1, image, count), 2, position, width),
                reshape(function(tile), {channels, count, width}));
    }
  }
  return result;
}

Tensor fold_columns(const Tensor& columns, const Shape& plane, const WindowSpec& spec) {
  Backend& backend = columns.backend();
  const int64_t area = element_count(plane);
  // Unfolding an image of its own positions, from 1 on, tells where each entry goes; padding is 0.
  const Tensor positions =
      reshape(scan(Reduce::sum, full(backend, DType::i64, {area}, 1), 0), join(Ints{1, 1}, plane));
  const Window window = place_window(spec, positions);
  const int64_t elements = element_count(window.kernel);
  const int64_t windows = element_count(window.output);
  if (columns.rank() != 3 || columns.size(1) % elements != 0 || columns.size(2) != windows)
    throw OpError("columns {} do not fit {} windows of {}", to_string(columns.shape()), windows,
                  to_string(window.kernel));
  const Ints planes{columns.size(0), columns.size(1) / elements};
  const Tensor entries =
      move_axis(reshape(columns, {element_count(planes), elements * windows}), 1, 0);
  const Tensor sums = scatter_rows(
      full(backend, columns.dtype(), {area + 1, entries.size(1)}, 0),
      unfold(positions, window, 0, windows, 0).download().values<int64_t>(), entries, Reduce::sum);
  return reshape(move_axis(narrow(sums, 0, 1, area), 0, 1), join(planes, plane));
}

}  // namespace opdiff::ops
