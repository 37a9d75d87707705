#include <algorithm>
#include <bit>

#include "import/tensorflow/ops/data_format.h"
#include "import/tensorflow/ops/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/indexing.h"
#include "ops/movement/layout.h"
#include "ops/movement/selection.h"

namespace opdiff::tf {
namespace {

using namespace ops;

Lowering bind_squeeze(Binding& node) {
  return [given = node.integers("squeeze_dims")](const Operands& in) {
    Ints ones = iota(0, in[0].rank());
    std::erase_if(ones, [&](int64_t axis) { return in[0].size(axis) != 1; });
    return squeeze(in[0], given.empty() ? ones : given);
  };
}

Results transpose(const Operands& in) {
  Ints order = in.integers(1);
  for (int64_t& axis : order) axis = resolve_axis(axis, in[0].rank());
  return permute(in[0], order);
}

// TensorFlow lets an empty part have any shape.
Tensor joined(std::span<const Tensor> all, int64_t axis) {
  Tensors parts;
  std::ranges::copy_if(all, std::back_inserter(parts),
                       [](const Tensor& part) { return part.size() > 0; });
  return parts.empty() ? concat(all, axis) : concat(parts, axis);
}

Results concat_axis_last(const Operands& in) {
  const size_t count = in.all().size() - 1;
  return joined(in.all().first(count), in.scalar<int64_t>(count));
}

Lowering bind_pack(Binding& node) {
  return [axis = node.integer("axis", 0)](const Operands& in) { return stack(in.all(), axis); };
}

Lowering bind_unpack(Binding& node) {
  const int64_t count = node.integer("num");
  node.gives(count);
  return [count, axis = node.integer("axis", 0)](const Operands& in) {
    Tensors parts = split(in[0], axis, Ints(count, 1));
    for (Tensor& part : parts) part = entry(part, axis, 0);
    return parts;
  };
}

Lowering bind_split(Binding& node) {
  const int64_t count = node.integer("num_split");
  node.gives(count);
  return [count](const Operands& in) {
    const auto axis = in.scalar<int64_t>(0);
    return split(in[1], axis, Ints(count, in[1].size(axis) / std::max<int64_t>(count, 1)));
  };
}

Lowering bind_split_by_sizes(Binding& node) {
  node.gives(node.integer("num_split"));
  return [](const Operands& in) {
    const auto axis = in.scalar<int64_t>(2);
    Ints sizes = in.integers(1);
    int64_t rest = in[0].size(axis);
    for (const int64_t size : sizes) rest -= std::clamp<int64_t>(size, 0, rest);
    std::ranges::replace(sizes, -1, rest);
    return split(in[0], axis, sizes);
  };
}

Ints one_for_each_axis(const Operands& in, size_t input, int64_t axes) {
  Ints values = in.integers(input);
  if (std::ssize(values) != axes) {
    throw OpError("its input {} must have {} values, but is {}", input, axes, to_string(values));
  }
  return values;
}

Results slice_by_sizes(const Operands& in) {
  Tensor x = in[0];
  const Ints begin = one_for_each_axis(in, 1, x.rank());
  const Ints sizes = one_for_each_axis(in, 2, x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    x = narrow(x, axis, begin[axis], sizes[axis] == -1 ? x.size(axis) - begin[axis] : sizes[axis]);
  }
  return x;
}

// Python's indexing. Bit i of a mask bears on entry i of the begin, end and strides.
class Subscript {
 public:
  explicit Subscript(Binding& node)
      : open_begin_(node.integer("begin_mask", 0)),
        open_end_(node.integer("end_mask", 0)),
        ellipsis_(node.integer("ellipsis_mask", 0)),
        new_axis_(node.integer("new_axis_mask", 0) & ~ellipsis_),
        index_(node.integer("shrink_axis_mask", 0)) {}

  Tensor view(Tensor x, const Operands& in) const {
    const int64_t count = in[1].size();
    if (count > 32) throw OpError("it has {} subscripts, and its masks hold 32", count);
    const Ints begin = in.integers(1);
    const Ints end = one_for_each_axis(in, 2, count);
    const Ints steps = one_for_each_axis(in, 3, count);
    int64_t axis = 0;
    for (int64_t at = 0; at < count; ++at) {
      const auto has = [at](uint64_t mask) { return (mask >> at & 1) != 0; };
      if (has(ellipsis_)) {
        const uint64_t later = (uint64_t{1} << count) - (uint64_t{2} << at);
        axis = std::max(axis, x.rank() - std::popcount(later & ~new_axis_));
      } else if (has(new_axis_)) {
        x = insert_axis(x, axis++);
      } else if (has(index_)) {
        x = entry(x, axis, resolve_index(begin[at], x.size(axis)));
      } else {
        const int64_t far = steps[at] > 0 ? INT64_MAX : INT64_MIN;
        x = range_of(x, axis++, has(open_begin_) ? ~far : begin[at], has(open_end_) ? far : end[at],
                     steps[at]);
      }
    }
    return x;
  }

 private:
  // Going backwards from before the start gives nothing, where ONNX gives the first entry.
  static Tensor range_of(const Tensor& x, int64_t axis, int64_t begin, int64_t end, int64_t step) {
    return step < 0 && begin < -x.size(axis) ? narrow(x, axis, 0, 0)
                                             : slice(x, axis, begin, end, step);
  }

  uint64_t open_begin_;
  uint64_t open_end_;
  uint64_t ellipsis_;
  uint64_t new_axis_;
  uint64_t index_;
};

Lowering bind_strided_slice(Binding& node) {
  return [subscript = Subscript(node)](const Operands& in) { return subscript.view(in[0], in); };
}

Lowering bind_strided_slice_gradient(Binding& node) {
  return [subscript = Subscript(node)](const Operands& in) {
    Tensor result = clone(broadcast_to(scalar_like(in[4], 0), in.integers(0)));
    copy_into(subscript.view(result, in), in[4]);
    return result;
  };
}

Lowering bind_strided_slice_update(Binding& node) {
  return [subscript = Subscript(node)](const Operands& in) {
    Tensor result = clone(in[0]);
    const Tensor part = subscript.view(result, in);
    copy_into(part, broadcast_to(in[4], part.shape()));
    return result;
  };
}

// `pairs` holds what goes before and after each axis from `first` on.
Tensor padded(const Tensor& x, const Ints& pairs, int64_t first, PadMode mode,
              const Tensor& value) {
  Ints before(x.rank(), 0);
  Ints after(x.rank(), 0);
  for (int64_t at = 0; 2 * at + 1 < std::ssize(pairs); ++at) {
    const int64_t axis = resolve_axis(first + at, x.rank());
    before[axis] = pairs[2 * at];
    after[axis] = pairs[2 * at + 1];
  }
  return pad(x, before, after, mode, value ? value : scalar_like(x, 0));
}

Lowering bind_pad(Binding& node) {
  const std::string name = node.text("mode", "CONSTANT");
  PadMode mode = PadMode::constant;
  if (name != "CONSTANT") mode = name == "REFLECT" ? PadMode::reflect : PadMode::symmetric;
  return [mode](const Operands& in) {
    return padded(in[0], one_for_each_axis(in, 1, 2 * in[0].rank()), 0, mode, in.optional(2));
  };
}

Results reverse(const Operands& in) {
  Tensor x = in[0];
  for (const int64_t axis : resolve_axes(in.integers(1), x.rank())) x = flip(x, axis);
  return x;
}

Lowering bind_reverse_sequence(Binding& node) {
  return [time = node.integer("seq_dim"), batch = node.integer("batch_dim", 0)](
             const Operands& in) { return reverse_starts(in[0], in.integers(1), batch, time); };
}

Bind in_blocks(Tensor (*apply)(const Tensor&, int64_t, bool)) {
  return [apply](Binding& node) -> Lowering {
    return
        [apply, format = DataFormat(node), block = node.integer("block_size")](const Operands& in) {
          return format.from_library(apply(format.to_library(in[0]), block, true));
        };
  };
}

Results to_batch(const Operands& in) {
  const Ints block = in.integers(1);
  const Ints pads = one_for_each_axis(in, 2, 2 * std::ssize(block));
  return space_to_batch(padded(in[0], pads, 1, PadMode::constant, {}), block);
}

Results from_batch(const Operands& in) {
  const Ints block = in.integers(1);
  Ints crops = one_for_each_axis(in, 2, 2 * std::ssize(block));
  for (int64_t& crop : crops) crop = -std::max<int64_t>(crop, 0);
  return padded(batch_to_space(in[0], block), crops, 1, PadMode::constant, {});
}

}  // namespace

OpRows layout_ops() {
  using In = const Operands&;
  return {
      {"Reshape", Role::move,
       plain([](In in) { return reshape_inferring(in[0], in.integers(1)); })},
      {"ExpandDims", Role::move,
       plain([](In in) { return insert_axis(in[0], in.scalar<int64_t>(1)); })},
      {"Squeeze", Role::move, bind_squeeze},
      {"Transpose", Role::move, plain(transpose)},
      {"BroadcastTo", Role::move, plain([](In in) { return broadcast_to(in[0], in.integers(1)); })},
      {"Tile", Role::move, plain([](In in) { return tile(in[0], in.integers(1)); })},
      {"Concat", Role::general,
       plain([](In in) { return joined(in.all().subspan(1), in.scalar<int64_t>(0)); })},
      {"ConcatV2", Role::general, plain(concat_axis_last)},
      {"Pack", Role::general, bind_pack},
      {"Unpack", Role::move, bind_unpack},
      {"Split", Role::move, bind_split},
      {"SplitV", Role::move, bind_split_by_sizes},
      {"Slice", Role::move, plain(slice_by_sizes), "T Index"},
      {"StridedSlice", Role::move, bind_strided_slice, "T Index"},
      {"StridedSliceGrad", Role::move, bind_strided_slice_gradient, "T Index"},
      {"StridedSliceAssign ResourceStridedSliceAssign TensorStridedSliceUpdate", Role::general,
       bind_strided_slice_update, "T Index"},
      {"Pad PadV2 MirrorPad", Role::general, bind_pad},
      {"ReverseV2", Role::move, plain(reverse)},
      {"ReverseSequence", Role::move, bind_reverse_sequence},
      {"DepthToSpace", Role::move, in_blocks(depth_to_space)},
      {"SpaceToDepth", Role::move, in_blocks(space_to_depth)},
      {"SpaceToBatchND", Role::move, plain(to_batch)},
      {"BatchToSpaceND", Role::move, plain(from_batch)},
  };
}

}  // namespace opdiff::tf
