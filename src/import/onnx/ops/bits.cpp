#include "ops/math/bits.h"
#include "import/onnx/ops/op_table.h"
#include "tensor/primitives.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

OpRow bitwise(std::string_view type, const std::function<int64_t(int64_t, int64_t)>& combine) {
  return {type, Role::general,
          plain([combine](const Operands& in) { return combine_bits(in[0], in[1], combine); })};
}

Lowering bind_bit_shift(Binding& node) {
  node.text("direction");
  return [type = node.input_type(0),
          leftward = node.choice<bool>("direction", {{"LEFT", true}, {"RIGHT", false}})](
             const Operands& in) { return shift_bits(in[0], in[1], type, leftward); };
}

Lowering bind_bit_cast(Binding& node) {
  const DType from = node.input_type(0);
  const DType to = dtype_from_code(node.integer("to"));
  if (node.input_element(0).encoding) throw UnsupportedError("the bits of a quantised type");
  if (size_of(from) != size_of(to))
    throw InputError("{} and {} differ in width", name_of(from), name_of(to));
  node.yields(to);
  node.keeps_exact({0});
  node.gives_exact_from(0);
  return [=](const Operands& in) { return reinterpret(in[0], from, to); };
}

Packing packing_of(Binding& node, DType word) {
  Packing how{.axis = node.integer("axis", -1),
              .group = 1,
              .word_bits = 8 * std::min<int64_t>(size_of(word), 4)};
  if (!node.has("bits")) {
    how.radix = node.integer("radix");
    how.group = node.integer("group_size");
    return how;
  }
  const int64_t bits = node.integer("bits");
  if (bits < 1 || bits > 8) throw InputError("its bits must be from 1 to 8, but are {}", bits);
  how.radix = int64_t{1} << bits;
  return how;
}

Lowering bind_pack(Binding& node) {
  const DType word = dtype_from_code(node.integer("output_type", code_of(DType::u8)));
  node.yields(word);
  return [how = packing_of(node, word)](const Operands& in) { return pack_digits(in[0], how); };
}

Lowering bind_unpack(Binding& node) {
  node.yields(DType::u8);
  return [how = packing_of(node, node.input_type(0))](const Operands& in) {
    return unpack_digits(in[0], in.scalar<int64_t>(1), how);
  };
}

}  // namespace

OpRows bit_ops() {
  return {
      bitwise("BitwiseAnd", std::bit_and()),
      bitwise("BitwiseOr", std::bit_or()),
      bitwise("BitwiseXor", std::bit_xor()),
      {"BitwiseNot", Role::general, plain([](const Operands& in) {
         return combine_bits(in[0], scalar_like(in[0], -1), std::bit_xor());
       })},
      {"BitShift", Role::general, bind_bit_shift},
      {"BitCast", Role::general, bind_bit_cast},
      {"Pack", Role::general, bind_pack},
      {"Unpack", Role::general, bind_unpack},
  };
}

}  // namespace opdiff::onnx
