// TensorFlow 2's TensorList, and TensorFlow 1's TensorArray, which travels in its flow value and
// whose handle means nothing here.

#include "ops/movement/list.h"
#include "import/tensorflow/ops/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/layout.h"

namespace opdiff::tf {
namespace {

using namespace ops;

// A scalar stands for an unknown rank.
std::optional<Shape> shape_input(const Operands& in, size_t input) {
  return in.has(input) && in[input].rank() > 0 ? std::optional(in.integers(input)) : std::nullopt;
}

Tensor size_of_list(const Tensor& list) {
  return index_tensor(list.backend(), {}, {list_size(list)});
}

Tensor all_stacked(const Tensor& list, const std::optional<Shape>& shape) {
  return list_gather(list, iota(0, list_size(list)), shape);
}

Results concatenated(const Tensor& list, const std::optional<Shape>& shape) {
  Tensors items;
  Ints lengths;
  for (int64_t index = 0; index < list_size(list); ++index) {
    items.push_back(list_item(list, index, shape));
    lengths.push_back(items.back().size(0));
  }
  const Tensor counts = index_tensor(list.backend(), {std::ssize(lengths)}, lengths);
  if (!items.empty()) return Tensors{concat(items, 0), counts};
  // The items' first axis is the one that is joined.
  Shape empty = all_stacked(list, shape).shape();
  empty.erase(empty.begin() + (empty.size() > 1 ? 1 : 0));
  if (!empty.empty()) empty[0] = 0;
  return Tensors{reshape(all_stacked(list, shape), empty), counts};
}

Lowering bind_array(Binding& node) {
  node.ignore("tensor_array_name");
  node.yields(DType::i64, 0);
  const TensorList blank{node.type("dtype"), node.shape("element_shape"),
                         node.flag("dynamic_size")};
  return [blank](const Operands& in) {
    Backend& backend = in[0].backend();
    return Tensors{index_tensor(backend, {}, {0}), new_list(backend, blank, in.scalar<int64_t>(0))};
  };
}

Lowering bind_array_gather(Binding& node) {
  return [shape = node.shape("element_shape")](const Operands& in) {
    return list_gather(in[2], in.integers(1), shape);
  };
}

Lowering bind_array_concat(Binding& node) {
  node.yields(DType::i64, 1);
  std::optional<Shape> shape = node.shape("element_shape_except0");
  if (shape) shape->insert(shape->begin(), -1);
  return [shape](const Operands& in) { return concatenated(in[1], shape); };
}

// `fill` takes an empty list and the op's inputs.
Bind new_list_op(size_t shape, const std::function<Tensor(const Tensor&, const Operands&)>& fill) {
  return [=](Binding& node) -> Lowering {
    return [=, dtype = node.type("element_dtype")](const Operands& in) {
      return fill(new_list(in[0].backend(), {dtype, shape_input(in, shape), true}, 0), in);
    };
  };
}

Lowering bind_set_item(Binding& node) {
  return [grows = node.flag("resize_if_index_out_of_bounds")](const Operands& in) {
    const auto index = in.scalar<int64_t>(1);
    if (!grows) resolve_index(index, list_size(in[0]));
    return list_with(in[0], index, in[2]);
  };
}

Lowering bind_stack(Binding& node) {
  node.ignore("num_elements");
  return [](const Operands& in) { return all_stacked(in[0], shape_input(in, 1)); };
}

Lowering bind_list_concat(Binding& node) {
  node.yields(DType::i64, 1);
  return [](const Operands& in) { return concatenated(in[0], shape_input(in, 1)); };
}

Results pop(const Operands& in) {
  const int64_t last = list_size(in[0]) - 1;
  const Tensor item = list_item(in[0], last, shape_input(in, 1));
  return Tensors{resized_list(in[0], last), item};
}

Results item_shape(const Operands& in) {
  const std::optional<Shape>& shape = list_of(in[0]).item_shape;
  return shape ? index_tensor(in[0].backend(), {std::ssize(*shape)}, *shape)
               : index_tensor(in[0].backend(), {}, {-1});
}

// The gradient of an If carries what its branch computed in these.
Results wrap_optional(const Operands& in) {
  Backend& backend = in[0].backend();
  Tensor list = new_list(backend, {DType::f32, std::nullopt, true}, 0);
  for (size_t input = 0; in.has(input + 1); ++input)
    list = list_with(list, list_size(list), in[input]);
  return list;
}

// An op with no inputs would not know its backend, so these take the key for that.
Lowering bind_optional(Binding& node) {
  node.takes_random_key();
  node.yields(DType::f32);
  return wrap_optional;
}

Lowering bind_unwrap_optional(Binding& node) {
  const std::vector<DType> types = node.types("output_types");
  node.gives(std::ssize(types));
  for (size_t output = 0; output < types.size(); ++output) node.yields(types[output], output);
  return [](const Operands& in) {
    Tensors items;
    for (int64_t index = 0; index < list_size(in[0]); ++index)
      items.push_back(list_item(in[0], index, std::nullopt));
    return items;
  };
}

}  // namespace

OpRows list_ops() {
  using X = const Tensor&;
  using In = const Operands&;
  constexpr Role general = Role::general;
  constexpr std::string_view typed = "element_dtype";
  const auto index = [](In in) { return in.scalar<int64_t>(1); };
  return {
      {"TensorArrayV3", general, bind_array, "dtype", "handle flow"},
      {"TensorArrayReadV3", general,
       plain([=](In in) { return list_item(in[2], index(in), std::nullopt); }), "dtype"},
      {"TensorArrayWriteV3", general,
       plain([=](In in) { return list_with(in[3], index(in), in[2]); })},
      {"TensorArrayGatherV3", general, bind_array_gather, "dtype"},
      {"TensorArrayScatterV3", general,
       plain([](In in) { return list_scatter(in[3], in.integers(1), in[2]); })},
      {"TensorArrayConcatV3", general, bind_array_concat, "dtype", "value lengths"},
      {"TensorArraySizeV3", general,
       yielding(DType::i32, [](In in) { return size_of_list(in[1]); }), ""},

      {"EmptyTensorList", general, new_list_op(0, [](X list, In) { return list; }), typed},
      {"TensorListReserve", general,
       new_list_op(0, [=](X list, In in) { return resized_list(list, index(in)); }), typed},
      {"TensorListFromTensor", general,
       new_list_op(1,
                   [](X list, In in) { return list_scatter(list, iota(0, in[0].size(0)), in[0]); }),
       typed},
      {"TensorListScatter TensorListScatterV2", general,
       new_list_op(2,
                   [](X list, In in) {
                     const int64_t size =
                         in.has(3) ? std::max<int64_t>(in.scalar<int64_t>(3), 0) : 0;
                     return list_scatter(resized_list(list, size), in.integers(1), in[0]);
                   }),
       typed},
      {"TensorListScatterIntoExistingList", general,
       plain([](In in) { return list_scatter(in[0], in.integers(2), in[1]); }), typed},
      {"TensorListGetItem", general,
       plain([=](In in) { return list_item(in[0], index(in), shape_input(in, 2)); }), typed},
      {"TensorListSetItem", general, bind_set_item, typed},
      {"TensorListPushBack", general,
       plain([](In in) { return list_with(in[0], list_size(in[0]), in[1]); }), typed},
      {"TensorListPopBack", general, plain(pop), typed, "output_handle tensor"},
      {"TensorListStack", general, bind_stack, typed},
      {"TensorListGather", general,
       plain([](In in) { return list_gather(in[0], in.integers(1), shape_input(in, 2)); }), typed},
      {"TensorListConcatV2", general, bind_list_concat, typed, "tensor lengths"},
      {"TensorListResize", general, plain([=](In in) { return resized_list(in[0], index(in)); }),
       ""},
      {"TensorListLength", general, yielding(DType::i32, [](In in) { return size_of_list(in[0]); }),
       ""},
      {"TensorListElementShape", general, yielding(DType::i32, item_shape, "shape_type"),
       "shape_type"},

      {"OptionalFromValue OptionalNone", general, bind_optional, ""},
      {"OptionalGetValue", general, bind_unwrap_optional, ""},
  };
}

}  // namespace opdiff::tf
