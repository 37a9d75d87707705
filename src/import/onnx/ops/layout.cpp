#include <algorithm>

#include "import/onnx/ops/op_table.h"
#include "ops/movement/layout.h"
#include "tensor/primitives.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

Ints required(std::optional<Ints> list, std::string_view name) {
  if (!list) throw OpError("its {} are missing", name);
  return *std::move(list);
}

Lowering bind_shape(Binding& node) {
  node.yields(DType::i64);
  node.keeps_exact({0});
  return [start = node.integer("start", 0),
          end = node.integer("end", INT64_MAX)](const Operands& in) {
    return slice(index_tensor(in[0].backend(), {in[0].rank()}, in[0].shape()), 0, start, end, 1);
  };
}

Lowering bind_size(Binding& node) {
  node.yields(DType::i64);
  node.keeps_exact({0});
  return [](const Operands& in) { return index_tensor(in[0].backend(), {}, {in[0].size()}); };
}

Lowering bind_constant_of_shape(Binding& node) {
  const Array value = node.has("value") ? node.tensor("value") : make_array<float>({}, {0});
  node.yields(node.has("value") ? node.tensor_element("value") : Element());
  return [value](const Operands& in) {
    return broadcast_to(reshape(Tensor(in[0].backend(), value), {}), in.integers(0));
  };
}

Lowering bind_reshape(Binding& node) {
  return [zero_copies = !node.flag("allowzero")](const Operands& in) {
    Shape shape = in.integers(1);
    for (int64_t axis = 0; zero_copies && axis < std::ssize(shape); ++axis) {
      if (shape[axis] == 0) shape[axis] = in[0].size(axis);
    }
    return reshape_inferring(in[0], shape);
  };
}

Lowering bind_flatten(Binding& node) {
  return [axis = node.integer("axis", 1)](const Operands& in) { return flatten(in[0], axis); };
}

Lowering bind_squeeze(Binding& node) {
  return [given = node.list("axes", 1, 13)](const Operands& in) {
    const Ints axes = given(in).value_or(Ints());
    if (!axes.empty()) return squeeze(in[0], axes);
    Shape shape = in[0].shape();
    std::erase(shape, 1);
    return reshape(in[0], shape);
  };
}

Lowering bind_unsqueeze(Binding& node) {
  return [axes = node.list("axes", 1, 13)](const Operands& in) {
    return unsqueeze(in[0], required(axes(in), "axes"));
  };
}

Lowering bind_transpose(Binding& node) {
  return [order = node.integers("perm")](const Operands& in) {
    const Ints axes = iota(0, in[0].rank());
    return permute(in[0], order.empty() ? Ints(axes.rbegin(), axes.rend()) : order);
  };
}

Lowering bind_concat(Binding& node) {
  return [axis = node.integer("axis")](const Operands& in) { return concat(in.all(), axis); };
}

Lowering bind_slice(Binding& node) {
  return [given_starts = node.list("starts", 1, 10), given_ends = node.list("ends", 2, 10),
          given_axes = node.list("axes", 3, 10)](const Operands& in) {
    const Ints starts = required(given_starts(in), "starts");
    const Ints ends = required(given_ends(in), "ends");
    const Ints axes = given_axes(in).value_or(iota(0, std::ssize(starts)));
    const Ints steps = in.has(4) ? in.integers(4) : Ints(starts.size(), 1);
    if (ends.size() != starts.size() || axes.size() != starts.size() ||
        steps.size() != starts.size()) {
      throw OpError("its starts, ends, axes and steps differ in length");
    }
    Tensor result = in[0];
    for (size_t at = 0; at < starts.size(); ++at) {
      result = slice(result, axes[at], starts[at], ends[at], steps[at]);
    }
    return result;
  };
}

Lowering bind_split(Binding& node) {
  const int64_t axis = node.integer("axis", 0);
  const auto parts = static_cast<int64_t>(node.output_count());
  if (parts == 0 || node.integer("num_outputs", parts) != parts) {
    throw InputError("num_outputs does not match its {} outputs", parts);
  }
  return [=, given = node.list("split", 1, 13)](const Operands& in) {
    Ints sizes = given(in).value_or(Ints());
    if (sizes.empty()) {
      sizes.assign(parts, ceil_div(in[0].size(axis), parts));
      sizes.back() = in[0].size(axis) - sizes.back() * (parts - 1);
    }
    return split(in[0], axis, sizes);
  };
}

Lowering bind_pad(Binding& node) {
  const auto mode = node.choice<PadMode>("mode", {{"constant", PadMode::constant},
                                                  {"reflect", PadMode::reflect},
                                                  {"edge", PadMode::edge},
                                                  {"wrap", PadMode::wrap}});
  const double value = node.opset() < 11 ? node.real("value", 0) : 0;
  return [=, given = node.list("pads", 1, 11)](const Operands& in) {
    const Tensor& x = in[0];
    const Ints pads = required(given(in), "pads");
    const Ints axes = in.has(3) ? in.integers(3) : iota(0, x.rank());
    if (pads.size() != 2 * axes.size()) {
      throw OpError("pads {} do not fit {} axes", to_string(pads), axes.size());
    }
    Ints before(x.rank(), 0);
    Ints after(x.rank(), 0);
    for (size_t at = 0; at < axes.size(); ++at) {
      before[resolve_axis(axes[at], x.rank())] = pads[at];
      after[resolve_axis(axes[at], x.rank())] = pads[at + axes.size()];
    }
    return pad(x, before, after, mode, in.has(2) ? in[2] : scalar_like(x, value));
  };
}

Lowering bind_center_crop_pad(Binding& node) {
  return [given = node.integers("axes")](const Operands& in) {
    const Tensor& x = in[0];
    const Ints sizes = in.integers(1);
    const Ints axes = given.empty() ? iota(0, x.rank()) : given;
    if (sizes.size() != axes.size())
      throw OpError("sizes {} do not fit {} axes", to_string(sizes), axes.size());
    Ints before(x.rank(), 0);
    Ints after(x.rank(), 0);
    for (size_t at = 0; at < axes.size(); ++at) {
      const int64_t axis = resolve_axis(axes[at], x.rank());
      const int64_t added = element_count(Ints{sizes[at]}) - x.size(axis);
      before[axis] = added / 2;
      after[axis] = added - added / 2;
    }
    return pad(x, before, after, PadMode::constant, scalar_like(x, 0));
  };
}

OpRow blocks(std::string_view type, Tensor (*rearrange)(const Tensor&, int64_t, bool)) {
  return {type, Role::move, [=](Binding& node) -> Lowering {
            const int64_t block = node.integer("blocksize");
            const bool outermost = node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}});
            return [=](const Operands& in) { return rearrange(in[0], block, outermost); };
          }};
}

}  // namespace

OpRows layout_ops() {
  return {
      {"Shape", Role::general, bind_shape},
      {"Size", Role::general, bind_size},
      {"ConstantOfShape", Role::general, bind_constant_of_shape},
      {"Reshape", Role::move, bind_reshape},
      {"Flatten", Role::move, bind_flatten},
      {"Squeeze", Role::move, bind_squeeze},
      {"Unsqueeze", Role::move, bind_unsqueeze},
      {"Transpose", Role::move, bind_transpose},
      {"Slice", Role::move, bind_slice},
      {"Split", Role::move, bind_split},
      {"Expand", Role::move, plain([](const Operands& in) {
         return broadcast_to(in[0], broadcast_shapes(in[0].shape(), in.integers(1)));
       })},
      {"Tile", Role::move, plain([](const Operands& in) { return tile(in[0], in.integers(1)); })},
      {"Concat", Role::general, bind_concat},
      {"Pad", Role::general, bind_pad},
      {"CenterCropPad", Role::general, bind_center_crop_pad},
      blocks("DepthToSpace", depth_to_space),
      blocks("SpaceToDepth", space_to_depth),
  };
}

}  // namespace opdiff::onnx
