// Ops that hand on a value: those of variables, checks, and TensorFlow 1's control flow.

#include "import/tensorflow/ops/op_table.h"
#include "tensor/primitives.h"

namespace opdiff::tf {
namespace {

Results first_input(const Operands& in) { return in[0]; }

// For an op whose attributes and further inputs do not bear on its result.
Bind passing(std::string_view attributes = {}) {
  return [attributes](Binding& node) {
    for (const std::string_view name : words_of(attributes)) node.ignore(name);
    node.reads_only(1);
    return first_input;
  };
}

Lowering bind_identities(Binding& node) {
  node.gives(static_cast<int64_t>(node.input_count()));
  for (size_t index = 0; index < node.input_count(); ++index)
    node.yields(node.input_type(index), index);
  return [](const Operands& in) { return Tensors(in.all().begin(), in.all().end()); };
}

Results switch_sides(const Operands& in) {
  return in.scalar<bool>(1) ? Tensors{Tensor::dead(), in[0]} : Tensors{in[0], Tensor::dead()};
}

Lowering bind_merge(Binding& node) {
  node.merges();
  node.yields(DType::i32, 1);
  return [count = node.input_count()](const Operands& in) {
    for (size_t index = 0; index < count; ++index) {
      if (!in.has(index)) continue;
      return Tensors{in[index],
                     index_tensor(in[index].backend(), {}, {static_cast<int64_t>(index)})};
    }
    throw OpError("none of its inputs has a value");
  };
}

}  // namespace

OpRows control_ops() {
  return {
      {"Identity RefIdentity Snapshot StopGradient PreventGradient DeepCopy", Role::move,
       passing()},
      {"CheckNumerics CheckNumericsV2", Role::move, passing()},
      {"Print", Role::move, passing("first_n summarize U")},
      {"EnsureShape", Role::move, passing("shape")},
      {"IdentityN", Role::general, bind_identities},
      {"PlaceholderWithDefault", Role::move, passing("shape"), "dtype"},
      {"ReadVariableOp", Role::move, passing(), "dtype"},

      {"Switch RefSwitch", Role::move, plain(switch_sides), "T", "output_false output_true"},
      {"Merge RefMerge", Role::move, bind_merge, "T", "output value_index"},
      {"Enter RefEnter", Role::move, passing("frame_name is_constant")},
      {"Exit RefExit NextIteration RefNextIteration", Role::move, passing()},
      {"LoopCond", Role::move, passing(), ""},
  };
}

}  // namespace opdiff::tf
