#include "import/onnx/ops/op_table.h"
#include "ops/movement/layout.h"
#include "ops/movement/list.h"
#include "tensor/primitives.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

DType yield_sequence(Binding& node, DType type) {
  node.yields(Element{.dtype = type, .is_sequence = true});
  return type;
}

// It may count from the end.
int64_t position_in(const Operands& in, size_t input, int64_t fallback) {
  const int64_t position = in.has(input) ? in.scalar<int64_t>(input) : fallback;
  return position < 0 ? position + list_size(in[0]) : position;
}

Lowering bind_sequence_empty(Binding& node) {
  const DType type = yield_sequence(node, dtype_from_code(node.integer("dtype", 1)));
  // A lowering finds its backend through an operand.
  node.takes_random_key();
  return [type](const Operands& in) { return list_holding(in[0].backend(), type, {}); };
}

Lowering bind_sequence_construct(Binding& node) {
  return [type = yield_sequence(node, node.input_type(0))](const Operands& in) {
    return list_holding(in[0].backend(), type, in.all());
  };
}

Lowering bind_sequence_at(Binding& node) {
  node.yields(node.input_type(0));
  return [](const Operands& in) { return list_item(in[0], position_in(in, 1, 0), {}); };
}

Lowering bind_sequence_length(Binding& node) {
  node.yields(DType::i64);
  return [](const Operands& in) { return index_tensor(in[0].backend(), {}, {list_size(in[0])}); };
}

Lowering bind_split_to_sequence(Binding& node) {
  const DType type = yield_sequence(node, node.input_type(0));
  return [type, axis = node.integer("axis", 0),
          keeps = node.flag("keepdims", true)](const Operands& in) {
    Ints sizes = in.has(1) ? in.integers(1) : Ints{1};
    if (!in.has(1) || in[1].rank() == 0) {
      const int64_t each = sizes[0];
      if (each < 1) throw OpError("cannot split into parts of {}", each);
      sizes.assign(in[0].size(axis) / each, each);
      if (in[0].size(axis) % each != 0) sizes.push_back(in[0].size(axis) % each);
    }
    Tensors parts = split(in[0], axis, sizes);
    for (Tensor& part : parts) part = keeps || in.has(1) ? part : entry(part, axis, 0);
    return list_holding(in[0].backend(), type, parts);
  };
}

Lowering bind_concat_from_sequence(Binding& node) {
  node.yields(node.input_type(0));
  return [axis = node.integer("axis"),
          joined = node.flag("new_axis") ? stack : concat](const Operands& in) {
    Tensors items;
    for (int64_t index = 0; index < list_size(in[0]); ++index)
      items.push_back(list_item(in[0], index, {}));
    return joined(items, axis);
  };
}

}  // namespace

OpRows sequence_ops() {
  return {
      {"SequenceEmpty", Role::general, bind_sequence_empty},
      {"SequenceConstruct", Role::general, bind_sequence_construct},
      {"SequenceAt", Role::general, bind_sequence_at},
      {"SequenceLength", Role::general, bind_sequence_length},
      {"SequenceInsert", Role::general, plain([](const Operands& in) {
         return list_inserting(in[0], position_in(in, 2, list_size(in[0])), in[1]);
       })},
      {"SequenceErase", Role::general,
       plain([](const Operands& in) { return list_without(in[0], position_in(in, 1, -1)); })},
      {"SplitToSequence", Role::general, bind_split_to_sequence},
      {"ConcatFromSequence", Role::general, bind_concat_from_sequence},
  };
}

}  // namespace opdiff::onnx
