// Ops that read shapes, work on them, or make a tensor of one.

#include <algorithm>

#include "import/tensorflow/ops/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/indexing.h"
#include "ops/movement/list.h"

namespace opdiff::tf {
namespace {

using namespace ops;

Tensor vector_of(const Operands& in, const Ints& values) {
  return index_tensor(in[0].backend(), {std::ssize(values)}, values);
}

Results shapes(const Operands& in) {
  Tensors result;
  for (const Tensor& x : in.all()) result.push_back(vector_of(in, x.shape()));
  return result;
}

// For an op with an output for each input, from this one on.
Bind for_each_input(size_t first, const Lowering& lowering, std::string_view type_attribute) {
  return [=](Binding& node) {
    node.gives(static_cast<int64_t>(node.input_count()) - static_cast<int64_t>(first));
    return yielding(DType::i32, lowering, type_attribute)(node);
  };
}

// The axes over which each operand's gradient must be summed.
Results broadcast_axes(const Operands& in) {
  const Shape whole = broadcast_shapes(in.integers(0), in.integers(1));
  const bool same = in.integers(0) == in.integers(1);
  Tensors result;
  for (const size_t input : {0, 1}) {
    const Shape own = in.integers(input);
    const Shape padded = join(Shape(whole.size() - own.size(), 1), own);
    Ints axes = iota(0, std::ssize(whole));
    std::erase_if(axes, [&](int64_t axis) { return same || padded[axis] != 1; });
    result.push_back(vector_of(in, axes));
  }
  return result;
}

Results concat_offsets(const Operands& in) {
  Tensors result;
  Ints offset(in[1].size(), 0);
  const int64_t axis = resolve_axis(in.scalar<int64_t>(0), std::ssize(offset));
  for (const Tensor& shape : in.all().subspan(1)) {
    result.push_back(vector_of(in, offset));
    offset[axis] += entry(shape, 0, axis).download().at<int64_t>(0);
  }
  return result;
}

Results inverse_permutation(const Operands& in) {
  const Ints order = in.integers(0);
  Ints inverse(order.size());
  for (int64_t at = 0; at < std::ssize(order); ++at)
    inverse[resolve_index(order[at], std::ssize(order))] = at;
  return vector_of(in, inverse);
}

Results list_difference(const Operands& in) {
  const Ints all = in.integers(0);
  const Ints dropped = in.integers(1);
  Ints places = iota(0, std::ssize(all));
  std::erase_if(places, [&](int64_t at) { return std::ranges::count(dropped, all[at]) > 0; });
  return Tensors{take(in[0], 0, places), vector_of(in, places)};
}

Lowering bind_list_difference(Binding& node) {
  if (is_float(node.input_type(0))) throw UnsupportedError("floats");
  node.yields(node.type("out_idx", DType::i32), 1);
  return list_difference;
}

Bind filled_with(double value) {
  return plain([value](const Operands& in) {
    if (in[0].list() != nullptr) return zeroed_list(in[0]);
    return full(in[0].backend(), in[0].dtype(), in[0].shape(), value);
  });
}

Results evenly_spaced(const Operands& in) {
  const auto count = in.scalar<int64_t>(2);
  const Tensor steps = cast(coordinates(in[0].backend(), {count}, 0), in[0].dtype());
  return in[0] + steps * ((in[1] - in[0]) / static_cast<double>(std::max<int64_t>(count - 1, 1)));
}

}  // namespace

OpRows shape_ops() {
  using In = const Operands&;
  const auto number = [](In in, int64_t value) {
    return index_tensor(in[0].backend(), {}, {value});
  };
  return {
      {"Shape ShapeN", Role::general, for_each_input(0, shapes, "out_type")},
      {"VariableShape", Role::general, for_each_input(0, shapes, "out_type"), ""},
      {"Size", Role::general,
       yielding(
           DType::i32, [=](In in) { return number(in, in[0].size()); }, "out_type")},
      {"Rank", Role::general,
       yielding(DType::i32, [=](In in) { return number(in, in[0].rank()); })},
      {"BroadcastArgs", Role::general,
       plain([](In in) { return vector_of(in, broadcast_shapes(in.integers(0), in.integers(1))); }),
       ""},
      {"BroadcastGradientArgs", Role::general, plain(broadcast_axes), "", "r0 r1"},
      {"ConcatOffset", Role::general, for_each_input(1, concat_offsets, "shape_type"), ""},
      {"InvertPermutation", Role::general, plain(inverse_permutation), ""},
      {"ListDiff", Role::general, bind_list_difference, "T", "out idx"},

      {"Fill", Role::general,
       [](Binding& node) -> Lowering {
         node.yields(node.input_type(1));
         return [](In in) { return broadcast_to(reshape(in[1], {}), in.integers(0)); };
       }},
      {"ZerosLike", Role::general, filled_with(0)},
      {"OnesLike", Role::general, filled_with(1)},
      {"Range", Role::general, plain([](In in) { return range(in[0], in[1], in[2]); }), ""},
      {"LinSpace", Role::general, plain(evenly_spaced)},
  };
}

}  // namespace opdiff::tf
