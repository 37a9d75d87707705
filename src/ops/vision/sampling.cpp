#include "ops/vision/sampling.h"

#include "core/error.h"
#include "ops/layers/linear.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction.h"
#include "ops/movement/indexing.h"

namespace opdiff::ops {
namespace {

constexpr int64_t no_pixel = -1;

// One neighbour along one axis, for every position.
struct Tap {
  Ints pixels;
  Tensor weights;
};

int64_t pixel_at(double place, int64_t size, const Sampling& how) {
  const auto last = static_cast<double>(size - 1);
  if (how.outside == Outside::reflection) {
    const double period = std::max(2 * last + (how.align_corners ? 0 : 2), 1.0);
    place -= period * std::floor(place / period);
    if (place > last) place = period - place - (how.align_corners ? 0 : 1);
  }
  if (how.outside == Outside::border) place = std::clamp(place, 0.0, last);
  return place >= 0 && place <= last ? static_cast<int64_t>(place) : no_pixel;
}

std::vector<Tap> taps_around(const Tensor& positions, int64_t size, const Sampling& how) {
  const bool picks = how.interpolation == Interpolation::nearest;
  const Tensor whole = unary(picks ? Unary::round_even : Unary::floor, positions);
  const Tensor past = positions - whole;
  Tensors weights{picks ? scalar_like(past, 1) : -past + 1};
  if (!picks) weights.push_back(past);
  if (how.interpolation == Interpolation::cubic) {
    // Keys's kernel, with a = -0.75.
    const auto near = [](const Tensor& d) { return (d * 1.25 + -2.25) * d * d + 1; };
    const auto far = [](const Tensor& d) { return (((d + -5) * d + 8) * d + -4) * -0.75; };
    weights = {far(past + 1), near(past), near(-past + 1), far(-past + 2)};
  }
  const std::vector<double> places = whole.download().values<double>();
  std::vector<Tap> taps;
  double shift = weights.size() == 4 ? -1 : 0;
  for (const Tensor& weight : weights) {
    Tap& tap = taps.emplace_back(Tap{{}, weight});
    for (const double place : places) tap.pixels.push_back(pixel_at(place + shift, size, how));
    ++shift;
  }
  return taps;
}

// Each axis has its positions [batch, count], in pixels. Gives [batch, channels, count].
Tensor sample_at(const Tensor& images, const Tensors& positions, const Sampling& how,
                 Binary fold = Binary::add) {
  const Shape& shape = positions.front().shape();
  if (images.rank() != 2 + std::ssize(positions) || images.size(0) != shape[0] ||
      images.size() == 0)
    throw OpError("cannot sample {} at {} positions on {} axes", to_string(images.shape()),
                  to_string(shape), positions.size());
  std::vector<std::vector<Tap>> taps;
  for (int64_t axis = 0; axis < std::ssize(positions); ++axis)
    taps.push_back(taps_around(positions[axis], images.size(2 + axis), how));
  const int64_t channels = images.size(1);
  const int64_t pixels = images.size() / channels;
  // The last row stands for all that lies outside.
  const Tensor rows = concat(Tensors{reshape(move_axis(images, 1, -1), {pixels, channels}),
                                     full(images.backend(), images.dtype(), {1, channels}, 0)},
                             0);
  Tensor total;
  Ints corner(taps.size(), 0);
  for (bool more = true; more; more = next_index(corner, Ints(taps.size(), std::ssize(taps[0])))) {
    Ints picks = iota(0, element_count(shape));
    for (int64_t& pick : picks) pick /= shape[1];
    Tensor weights = full(images.backend(), images.dtype(), shape, 1);
    for (int64_t axis = 0; axis < std::ssize(taps); ++axis) {
      const Tap& tap = taps[axis][corner[axis]];
      weights = weights * tap.weights;
      for (size_t at = 0; at < picks.size(); ++at)
        picks[at] = picks[at] < 0 || tap.pixels[at] < 0
                        ? no_pixel
                        : picks[at] * images.size(2 + axis) + tap.pixels[at];
    }
    const Tensor term = reshape(take(rows, 0, std::move(picks)), join(shape, Ints{channels})) *
                        insert_axis(weights, -1);
    total = total ? binary(fold, total, term) : term;
  }
  return transposed(total);
}

Tensor counting_along(const Tensor& like, const Shape& shape, int64_t axis) {
  return cast(coordinates(like.backend(), shape, axis), like.dtype());
}

Tensor align_region(const Tensor& image, const Tensor& box, const RegionPooling& how) {
  const Tensor corners = box * how.scale + (how.half_pixel ? -0.5 : 0);
  Tensors bins;
  Shape grid;
  for (const int64_t axis : {0, 1}) {
    const Tensor length = entry(corners, 0, 3 - axis) - entry(corners, 0, 1 - axis);
    bins.push_back((how.half_pixel ? length : clamp(length, 1, HUGE_VAL)) /
                   static_cast<double>(how.output[axis]));
    const int64_t count =
        how.samples > 0 ? how.samples : unary(Unary::ceil, bins.back()).download().at<int64_t>(0);
    grid.insert(grid.end(), {how.output[axis], std::max<int64_t>(count, 0)});
  }
  if (element_count(grid) == 0) return scalar_like(image, 0);
  Tensors positions;
  Tensor outside = full(image.backend(), DType::boolean, {}, 0);
  for (const int64_t axis : {0, 1}) {
    const Tensor within =
        (counting_along(box, grid, 2 * axis + 1) + 0.5) / static_cast<double>(grid[2 * axis + 1]);
    const Tensor line =
        entry(corners, 0, 1 - axis) + (counting_along(box, grid, 2 * axis) + within) * bins[axis];
    const auto size = static_cast<double>(image.size(2 + axis));
    outside = maximum(outside, maximum(line<-1, line> size));
    positions.push_back(
        reshape(broadcast_to(clamp(line, 0, size - 1), grid), {1, element_count(grid)}));
  }
  // ONNX's maximum is over the weighted neighbours, and not over what they add up to.
  const Tensor samples = sample_at(image, positions, {.outside = Outside::border},
                                   how.takes_maximum ? Binary::maximum : Binary::add);
  const Tensor kept =
      select(outside, scalar_like(image, 0), reshape(samples, join(Ints{image.size(1)}, grid)));
  const Ints axes{2, 4};
  return reshape(how.takes_maximum ? reduce(Reduce::maximum, kept, axes) : mean(kept, axes),
                 join(Ints{image.size(1)}, how.output));
}

}  // namespace

Tensor sample_pixels(const Tensor& images, const Tensors& positions, const Sampling& how) {
  return sample_at(images, positions, how);
}

Tensor grid_sample(const Tensor& images, const Tensor& grid, const Sampling& how) {
  const int64_t axes = images.rank() - 2;
  if (axes < 1 || grid.rank() != images.rank() || grid.size(-1) != axes)
    throw OpError("a grid of {} does not fit {}", to_string(grid.shape()),
                  to_string(images.shape()));
  const IntSpan output = IntSpan(grid.shape()).subspan(1, axes);
  Tensors positions;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Tensor share =
        (reshape(entry(grid, -1, axes - 1 - axis), {grid.size(0), element_count(output)}) + 1) *
        0.5;
    const auto size = static_cast<double>(images.size(2 + axis));
    positions.push_back(how.align_corners ? share * (size - 1) : share * size + -0.5);
  }
  return reshape(sample_at(images, positions, how), join(IntSpan(images.shape()).first(2), output));
}

Tensor affine_grid(const Tensor& matrices, IntSpan sizes, bool align_corners) {
  const Shape shape(sizes.begin(), sizes.end());
  Tensors lines;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    const auto size = static_cast<double>(shape[axis]);
    const Tensor twice = counting_along(matrices, shape, axis) * 2;
    lines.push_back(broadcast_to(
        (align_corners ? twice / std::max(size - 1, 1.0) : (twice + 1) / size) + -1, shape));
  }
  lines.push_back(broadcast_to(scalar_like(matrices, 1), shape));
  const Tensor points = reshape(stack(lines, -1), {element_count(shape), std::ssize(lines)});
  return reshape(matmul(points, transposed(matrices)),
                 join(join(Ints{matrices.size(0)}, shape), Ints{std::ssize(shape)}));
}

Tensor align_regions(const Tensor& images, const Tensor& boxes, IntSpan image_of_box,
                     const RegionPooling& how) {
  const int64_t count = std::ssize(image_of_box);
  if (boxes.shape() != Shape{count, 4})
    throw OpError("its boxes must be [{},4], but are {}", count, to_string(boxes.shape()));
  Tensor result(images.backend(), images.dtype(), join(Ints{count, images.size(1)}, how.output));
  for (int64_t box = 0; box < count; ++box)
    copy_into(entry(result, 0, box),
              align_region(narrow(images, 0, image_of_box[box], 1), entry(boxes, 0, box), how));
  return result;
}

Tensor convolve_deformed(const Tensor& images, const Tensor& weights,
                         const Deformation& deformation, const Convolution& spec) {
  const int64_t groups = deformation.groups;
  if (weights.rank() != images.rank() || groups < 1 || spec.groups < 1 ||
      images.size(1) % groups != 0)
    throw OpError("weights {} do not fit an input of {}", to_string(weights.shape()),
                  to_string(images.shape()));
  WindowSpec given = spec.window;
  given.kernel.assign(weights.shape().begin() + 2, weights.shape().end());
  const Window window = place_window(given, images);
  const int64_t axes = std::ssize(window.kernel);
  const int64_t batch = images.size(0) * groups;
  const int64_t outputs = element_count(window.output);
  const Shape taps = join(window.kernel, window.output);
  const Tensor offsets =
      reshape(deformation.offsets, {batch, element_count(window.kernel), axes, outputs});
  Tensors positions;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Tensor regular =
        counting_along(images, taps, axis) * static_cast<double>(window.dilations[axis]) +
        counting_along(images, taps, axes + axis) * static_cast<double>(window.strides[axis]) +
        static_cast<double>(-window.pads_before[axis]);
    const Tensor moved = reshape(entry(offsets, 2, axis), join(Ints{batch}, taps)) + regular;
    positions.push_back(reshape(moved, {batch, element_count(taps)}));
  }
  const Shape planes =
      join(Ints{batch, images.size(1) / groups}, IntSpan(images.shape()).subspan(2));
  Tensor columns = sample_at(reshape(images, planes), positions, {});
  if (deformation.mask)
    columns = columns * reshape(deformation.mask, {batch, 1, element_count(taps)});
  const int64_t depth = element_count(IntSpan(weights.shape()).subspan(1));
  const Tensor sums = matmul(reshape(weights, {spec.groups, weights.size(0) / spec.groups, depth}),
                             reshape(columns, {images.size(0), spec.groups, depth, outputs}));
  return reshape(sums, join(Ints{images.size(0), weights.size(0)}, window.output));
}

}  // namespace opdiff::ops
