#include "ops/vision/resize.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "ops/math/arithmetic.h"
#include "tensor/inner_values.h"

namespace opdiff::ops {
namespace {

template <class T>
T source_position(T at, T from, T to, T scale, const Resampling& how) {
  constexpr T half = 0.5;
  const T centred = (at + half) / scale - half;
  switch (how.alignment) {
    case Alignment::tf_crop_and_resize: {
      const auto start = static_cast<T>(how.start);
      const auto end = static_cast<T>(how.end);
      return to > 1 ? start * (from - 1) + at * (end - start) * (from - 1) / (to - 1)
                    : (start + end) * half * (from - 1);
    }
    case Alignment::half_pixel: return centred;
    case Alignment::half_pixel_symmetric: {
      const T offset = from / 2 * (1 - to / (scale * from));
      return static_cast<T>(offset + (at + 0.5) / scale - 0.5);
    }
    case Alignment::pytorch_half_pixel: return to > 1 ? centred : 0;
    case Alignment::tf_half_pixel_for_nn: return (at + half) / scale;
    case Alignment::align_corners: return to > 1 ? at * (from - 1) / (to - 1) : 0;
    default: return at / scale;
  }
}

double nearest_index(double position, const Resampling& how) {
  switch (how.nearest) {
    case Nearest::round_prefer_floor: return std::ceil(position - 0.5 - how.tie_width);
    case Nearest::round_prefer_ceil: return std::floor(position + 0.5 + how.tie_width);
    case Nearest::floor: return std::floor(position);
    default: return std::ceil(position);
  }
}

// The cubic kernel is Keys's.
double weight_at(double distance, const Resampling& how) {
  const double d = std::abs(distance);
  const double a = how.cubic_coefficient;
  if (how.interpolation == Interpolation::linear) return std::max(1 - d, 0.0);
  if (d >= 2) return 0;
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : (((d - 5) * d + 8) * d - 4) * a;
}

// `stretch` widens the kernel.
Tensor read_between(const Tensor& x, int64_t axis, const std::vector<double>& positions,
                    double stretch, const Resampling& how) {
  Shape line(x.rank(), 1);
  line[axis] = std::ssize(positions);
  const auto from = static_cast<double>(x.size(axis));
  const auto samples = [&](const auto& index_of) {
    Ints indices;
    for (const double position : positions) {
      indices.push_back(convert<int64_t>(std::clamp(index_of(position), 0.0, from - 1)));
    }
    return take(x, axis, std::move(indices));
  };
  if (how.interpolation == Interpolation::nearest) {
    return samples([&](double position) { return nearest_index(position, how); });
  }

  const bool is_cubic = how.interpolation == Interpolation::cubic;
  const auto reach = convert<int>(std::ceil((is_cubic ? 2 : 1) * stretch));
  // The size of the terms that a coordinate is the sum of.
  const bool is_shifted = how.alignment == Alignment::half_pixel_symmetric ||
                          how.alignment == Alignment::tf_crop_and_resize;
  const auto terms_of = [&](double position) {
    return std::abs(position) + 1 + (is_shifted ? from : 0);
  };
  // Runtimes take a weight from a coordinate, and so round it as coarsely as that. A cubic one is
  // half as steep again, and is what remains of terms that add up to 48 times its coefficient.
  const Tensor offsets(x.backend(), generate_array(x.dtype(), line, [&](int64_t at) {
                         const double coordinate = 2 * std::ceil(terms_of(positions[at]));
                         return is_cubic ? 1.5 * coordinate +
                                               std::ceil(48 * std::abs(how.cubic_coefficient))
                                         : coordinate;
                       }));
  const auto from_coordinate = [&](const Tensor& weights) {
    return in_wide_steps(x.backend(), [&] { return (weights + offsets) - offsets; });
  };
  Tensor total;
  Tensor total_weight;
  for (int tap = 1 - reach; tap <= reach; ++tap) {
    const auto index_of = [&](double position) { return std::floor(position) + tap; };
    const Tensor exact_weights(
        x.backend(), generate_array(x.dtype(), line, [&](int64_t at) {
          const double index = index_of(positions[at]);
          const bool dropped = how.exclude_outside && (index < 0 || index >= from);
          return dropped ? 0 : weight_at((index - positions[at]) / stretch, how);
        }));
    const Tensor weights = from_coordinate(exact_weights);
    const Tensor term = samples(index_of) * weights;
    total = total ? total + term : term;
    total_weight = total_weight ? total_weight + weights : weights;
  }
  // Where a position lies within rounding of a whole number, a runtime may give a speck of weight
  // to the entry just out of reach. This adds nothing to the value, and that speck to its bound.
  for (const int tap : {-reach, reach + 1}) {
    const auto index_of = [&](double position) { return std::floor(position) + tap; };
    const auto is_near = [&](double position) {
      return std::abs(index_of(position) - position) - reach < 0x1p-21 * terms_of(position);
    };
    if (std::ranges::none_of(positions, is_near)) continue;
    const Tensor near(x.backend(), generate_array(DType::boolean, line, [&](int64_t at) {
                        return is_near(positions[at]);
                      }));
    const Tensor nothing = scalar_like(x, 0);
    const Tensor entries = samples(index_of);
    total = total + select(minimum(near, abs(entries) < HUGE_VAL), entries, nothing) *
                        from_coordinate(nothing);
  }
  return how.exclude_outside || stretch > 1 ? total / total_weight : total;
}

}  // namespace

Tensor resize_axis(const Tensor& x, int64_t axis, int64_t size, double scale,
                   const Resampling& how) {
  axis = resolve_axis(axis, x.rank());
  if (size == x.size(axis) && scale == 1 && how.start == 0 && how.end == 1) return x;
  if (x.size(axis) == 0 || !(scale > 0)) {
    throw OpError("cannot resize axis {} of {} by {}", axis, to_string(x.shape()), scale);
  }
  Shape line(x.rank(), 1);
  line[axis] = size;
  // Lets the memory limit refuse an absurd size before the host builds its tables.
  const Tensor reserved(x.backend(), DType::f64, line);

  std::vector<double> positions(size);
  for (int64_t at = 0; at < size; ++at) {
    const auto position = [&]<class T>(T factor) {
      return source_position<T>(at, x.size(axis), size, factor, how);
    };
    // Runtimes pick the nearest in FP32, where 1.5 / 0.6 is 2.5 and not just under.
    const bool picks = how.interpolation == Interpolation::nearest;
    positions[at] = picks ? position(static_cast<float>(scale)) : position(scale);
    if (!std::isfinite(positions[at]))
      throw OpError("it would read axis {} at {}", axis, positions[at]);
  }
  Tensor result = read_between(x, axis, positions,
                               how.antialias && size > 0 ? std::max(1 / scale, 1.0) : 1, how);
  if (how.alignment != Alignment::tf_crop_and_resize) return result;
  const auto is_inside = [&](int64_t at) {
    const auto position = source_position<float>(
        static_cast<float>(at), static_cast<float>(x.size(axis)), static_cast<float>(size), 1, how);
    return position >= 0 && position <= static_cast<float>(x.size(axis) - 1);
  };
  return select({x.backend(), generate_array(DType::boolean, line, is_inside)}, result,
                scalar_like(x, how.outside));
}

}  // namespace opdiff::ops
