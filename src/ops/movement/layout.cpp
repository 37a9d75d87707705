#include "ops/movement/layout.h"

#include <algorithm>

#include "core/error.h"
#include "tensor/primitives.h"

namespace opdiff::ops {
namespace {

int64_t padding_source(int64_t position, int64_t size, PadMode mode) {
  if (mode == PadMode::edge || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  // A symmetric mirror repeats the edge.
  const int64_t repeat = mode == PadMode::symmetric ? 1 : 0;
  const int64_t period = mode == PadMode::wrap ? size : 2 * (size - 1 + repeat);
  const int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - repeat - phase;
}

void require_blocks(const Tensor& x, int64_t block, bool in_channels) {
  const auto divides = [&](int64_t size) { return size % block == 0; };
  if (x.rank() != 4 || block < 1 ||
      !(in_channels ? divides(x.size(1)) && divides(x.size(1) / block)
                    : divides(x.size(2)) && divides(x.size(3)))) {
    throw OpError("{} does not divide into blocks of {}", to_string(x.shape()), block);
  }
}

}  // namespace

Ints resolve_axes(IntSpan axes, int64_t rank) {
  Ints resolved;
  for (const int64_t axis : axes) resolved.push_back(resolve_axis(axis, rank));
  std::ranges::sort(resolved);
  if (std::ranges::adjacent_find(resolved) != resolved.end()) {
    throw OpError("axes {} name one axis twice", to_string(axes));
  }
  return resolved;
}

Tensor reshape_inferring(const Tensor& x, Shape shape) {
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) {
    *open = 1;
    const int64_t known = element_count(shape);
    if (known == 0 || x.size() % known != 0) {
      *open = -1;
      throw OpError("cannot reshape {} to {}", to_string(x.shape()), to_string(shape));
    }
    *open = x.size() / known;
  }
  return reshape(x, std::move(shape));
}

Tensor flatten(const Tensor& x, int64_t axis) {
  if (axis != x.rank()) axis = resolve_axis(axis, x.rank());
  const IntSpan shape = x.shape();
  return reshape(x, {element_count(shape.first(axis)), element_count(shape.subspan(axis))});
}

Tensor squeeze(const Tensor& x, IntSpan axes) {
  Tensor result = x;
  for (const int64_t axis : resolve_axes(axes, x.rank())) {
    if (x.size(axis) != 1) {
      throw OpError("cannot squeeze axis {} of {}", axis, to_string(x.shape()));
    }
    result = entry(result, axis - x.rank(), 0);
  }
  return result;
}

Tensor unsqueeze(const Tensor& x, IntSpan axes) {
  Tensor result = x;
  for (const int64_t axis : resolve_axes(axes, x.rank() + std::ssize(axes))) {
    result = insert_axis(result, axis);
  }
  return result;
}

Tensor slice(const Tensor& x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  if (step == 0) throw OpError("a slice's step cannot be 0");
  const int64_t size = x.size(axis);
  if (size == 0) return x;
  step = std::clamp(step, -size, size);
  const int64_t highest = step > 0 ? size : size - 1;
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, highest);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, step > 0 ? 0 : -1, highest);
  const int64_t distance = std::max<int64_t>(step > 0 ? end - start : start - end, 0);
  return narrow(x, axis, start, ceil_div(distance, std::abs(step)), step);
}

Tensors split(const Tensor& x, int64_t axis, IntSpan sizes) {
  Tensors parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > x.size(axis) - start) break;
    parts.push_back(narrow(x, axis, start, size));
    start += size;
  }
  if (parts.size() != sizes.size() || start != x.size(axis)) {
    throw OpError("cannot split axis {} of {} into {}", axis, to_string(x.shape()),
                  to_string(sizes));
  }
  return parts;
}

Tensor tile(const Tensor& x, IntSpan repeats) {
  if (std::ssize(repeats) != x.rank()) {
    throw OpError("repeats {} do not fit {}", to_string(repeats), to_string(x.shape()));
  }
  Shape pairs;
  Ints strides;
  Shape result;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    pairs.insert(pairs.end(), {repeats[axis], x.size(axis)});
    strides.insert(strides.end(), {0, x.strides()[axis]});
    result.push_back(element_count(IntSpan(pairs).last(2)));
  }
  return reshape(x.restrided(pairs, strides), result);
}

Tensor pad(const Tensor& x, IntSpan before, IntSpan after, PadMode mode, const Tensor& value) {
  Tensor kept = x;
  Shape shape;
  Ints offsets;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.size(axis);
    const int64_t most = int64_t{1} << 59;
    const auto [lesser, greater] = std::minmax(before[axis], after[axis]);
    if (lesser < -most || greater > most || size + lesser + greater < 0) {
      throw OpError("cannot pad {} by {} and {}", to_string(x.shape()), to_string(before),
                    to_string(after));
    }
    const int64_t cut = std::max<int64_t>(-before[axis], 0);
    kept = narrow(kept, axis, cut,
                  std::max<int64_t>(size - cut + std::min<int64_t>(after[axis], 0), 0));
    shape.push_back(size + before[axis] + after[axis]);
    offsets.push_back(before[axis] + cut);
  }
  if (shape == kept.shape()) return kept;
  Tensor result = clone(broadcast_to(reshape(value, {}), shape));
  if (mode == PadMode::constant) {
    Tensor inside = result;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      inside = narrow(inside, axis, offsets[axis], kept.size(axis));
    }
    copy_into(inside, kept);
    return result;
  }
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (shape[axis] == kept.size(axis)) continue;
    if (kept.size(axis) == 0) throw OpError("an empty axis has nothing to pad with");
    Ints sources = iota(-offsets[axis], shape[axis] - offsets[axis]);
    for (int64_t& source : sources) source = padding_source(source, kept.size(axis), mode);
    kept = take(kept, axis, std::move(sources));
  }
  return kept;
}

Tensor depth_to_space(const Tensor& x, int64_t block, bool blocks_outermost) {
  require_blocks(x, block, true);
  const int64_t channels = x.size(1) / block / block;
  const Shape depth =
      blocks_outermost ? Shape{block, block, channels} : Shape{channels, block, block};
  const Tensor parts = reshape(x, join(join(Ints{x.size(0)}, depth), Ints{x.size(2), x.size(3)}));
  const Ints order = blocks_outermost ? Ints{0, 3, 4, 1, 5, 2} : Ints{0, 1, 4, 2, 5, 3};
  return reshape(permute(parts, order),
                 {x.size(0), channels, x.size(2) * block, x.size(3) * block});
}

Tensor space_to_depth(const Tensor& x, int64_t block, bool blocks_outermost) {
  require_blocks(x, block, false);
  const int64_t height = x.size(2) / block;
  const int64_t width = x.size(3) / block;
  const Tensor parts = reshape(x, {x.size(0), x.size(1), height, block, width, block});
  const Ints order = blocks_outermost ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4};
  return reshape(permute(parts, order), {x.size(0), x.size(1) * block * block, height, width});
}

Tensor space_to_batch(const Tensor& x, IntSpan block) {
  Tensor result = x;
  for (int64_t axis = std::ssize(block); axis > 0; --axis) {
    const int64_t size = block[axis - 1];
    if (size < 1 || x.size(axis) % size != 0) {
      throw OpError("{} does not divide into blocks of {}", to_string(x.shape()), to_string(block));
    }
    Tensors phases;
    for (int64_t phase = 0; phase < size; ++phase)
      phases.push_back(narrow(result, axis, phase, x.size(axis) / size, size));
    result = concat(phases, 0);
  }
  return result;
}

Tensor batch_to_space(const Tensor& x, IntSpan block) {
  Tensor result = x;
  for (int64_t axis = 1; axis <= std::ssize(block); ++axis) {
    const int64_t size = block[axis - 1];
    if (size < 1 || result.size(0) % size != 0) {
      throw OpError("{} does not divide into blocks of {}", to_string(x.shape()), to_string(block));
    }
    Shape shape = result.shape();
    shape[0] /= size;
    const Tensor phases = reshape(result, join(Ints{size}, shape));
    shape[resolve_axis(axis, x.rank())] *= size;
    result = reshape(move_axis(phases, 0, axis + 1), shape);
  }
  return result;
}

}  // namespace opdiff::ops
