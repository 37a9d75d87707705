#include "ops/vision/boxes.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "ops/math/arithmetic.h"

namespace opdiff::ops {
namespace {

using Box = std::span<const double, 4>;

std::vector<double> corners_of(const Tensor& boxes, int64_t count) {
  if (boxes.shape() != Shape{count, 4}) {
    throw OpError("its boxes must be [{},4], but are {}", count, to_string(boxes.shape()));
  }
  return boxes.download().values<double>();
}

double intersection_over_union(Box a, Box b) {
  double shared = 1;
  for (const size_t axis : {0, 1}) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    shared *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0);
  }
  const auto area = [](Box box) { return std::abs((box[2] - box[0]) * (box[3] - box[1])); };
  return shared > 0 ? shared / (area(a) + area(b) - shared) : 0;
}

// The positions are in FP32, as runtimes have them, since that decides what lies outside.
Tensor sample_line(const Tensor& x, int64_t axis, float from, float to, int64_t count,
                   double outside) {
  const auto last = static_cast<float>(x.size(axis) - 1);
  const float step = count > 1 ? (to - from) * last / static_cast<float>(count - 1) : 0;
  const float start = count > 1 ? from * last : (from + to) / 2 * last;
  const auto position = [&](int64_t at) { return start + static_cast<float>(at) * step; };
  const auto inside = [&](int64_t at) { return position(at) >= 0 && position(at) <= last; };
  Ints below(count, 0);
  Ints above(count, 0);
  for (int64_t at = 0; at < count; ++at) {
    if (!inside(at)) continue;
    below[at] = static_cast<int64_t>(std::floor(position(at)));
    above[at] = static_cast<int64_t>(std::ceil(position(at)));
  }
  Shape line(x.rank(), 1);
  line[axis] = count;
  const Tensor share(x.backend(), generate_array(x.dtype(), line, [&](int64_t at) {
                       return position(at) - static_cast<float>(below[at]);
                     }));
  const Tensor low = take(x, axis, below);
  return select({x.backend(), generate_array(DType::boolean, line, inside)},
                low + (take(x, axis, above) - low) * share, scalar_like(x, outside));
}

}  // namespace

Tensor non_max_suppression(const Tensor& boxes, const Tensor& scores, const Suppression& how) {
  const std::vector<double> corners = corners_of(boxes, scores.size());
  const std::vector<double> score = scores.download().values<double>();
  const auto box = [&](int64_t index) { return Box(&corners[4 * index], 4); };
  Ints order = iota(0, scores.size());
  std::erase_if(order, [&](int64_t index) { return !(score[index] > how.score_above); });
  std::ranges::stable_sort(order, std::greater(), [&](int64_t index) { return score[index]; });
  Ints chosen;
  for (const int64_t index : order) {
    if (std::ssize(chosen) >= how.most) break;
    const auto hides = [&](int64_t better) {
      return intersection_over_union(box(better), box(index)) > how.overlap_above;
    };
    if (std::ranges::none_of(chosen, hides)) chosen.push_back(index);
  }
  return index_tensor(boxes.backend(), {std::ssize(chosen)}, chosen);
}

Tensor crop_and_resize(const Tensor& images, const Tensor& boxes, IntSpan image_of_box,
                       IntSpan size, double outside) {
  const int64_t count = std::ssize(image_of_box);
  Tensor crops(images.backend(), images.dtype(), {count, size[0], size[1], images.size(3)});
  const std::vector<double> corners = count > 0 ? corners_of(boxes, count) : std::vector<double>();
  for (int64_t box = 0; box < count; ++box) {
    Tensor crop = entry(images, 0, image_of_box[box]);
    for (const int64_t axis : {0, 1}) {
      crop = sample_line(crop, axis, static_cast<float>(corners[4 * box + axis]),
                         static_cast<float>(corners[4 * box + axis + 2]), size[axis], outside);
    }
    copy_into(entry(crops, 0, box), crop);
  }
  return crops;
}

}  // namespace opdiff::ops
