#include <limits>

#include "import/onnx/ops/op_table.h"
#include "import/onnx/types.h"
#include "ops/math/arithmetic.h"
#include "ops/math/quantization.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

OpRow function(std::string_view type, Unary op, Role role = Role::general) {
  return {type, role, plain([op](const Operands& in) { return unary(op, in[0]); })};
}

OpRow to_whole(std::string_view type, Unary op) {
  return {type, Role::general, [op](Binding& node) -> Lowering {
            op == Unary::round_even ? node.rounds() : node.truncates();
            return [op](const Operands& in) { return unary(op, in[0]); };
          }};
}

Tensor folded(Binary op, const Operands& in) {
  Tensor result = in[0];
  for (const Tensor& next : in.all().subspan(1)) result = binary(op, result, next);
  return result;
}

OpRow fold(std::string_view type, Binary op, Role role = Role::general) {
  return {type, role, plain([op](const Operands& in) { return folded(op, in); })};
}

OpRow pair(std::string_view type, Binary op, Role role = Role::general) {
  return {type, role, plain([op](const Operands& in) { return binary(op, in[0], in[1]); })};
}

OpRow pair(std::string_view type, Role role, Tensor (*apply)(const Tensor&, const Tensor&)) {
  return {type, role, plain([apply](const Operands& in) { return apply(in[0], in[1]); })};
}

OpRow predicate(std::string_view type, const Lowering& lowering) {
  return {type, Role::general, [lowering](Binding& node) {
            node.yields(DType::boolean);
            return lowering;
          }};
}

OpRow comparison(std::string_view type, Binary op, size_t left) {
  return predicate(type, [=](const Operands& in) { return binary(op, in[left], in[1 - left]); });
}

Lowering bind_is_inf(Binding& node) {
  node.yields(DType::boolean);
  return [negative = node.flag("detect_negative", true),
          positive = node.flag("detect_positive", true)](const Operands& in) {
    return is_infinite(in[0], negative, positive);
  };
}

Lowering bind_mod(Binding& node) {
  const auto remainder = node.flag("fmod") ? truncated_remainder : floored_remainder;
  return [remainder](const Operands& in) { return remainder(in[0], in[1]); };
}

Lowering bind_clip(Binding& node) {
  if (node.opset() < 11) {
    constexpr float none = std::numeric_limits<float>::infinity();
    return [low = node.real("min", -none), high = node.real("max", none)](const Operands& in) {
      return clamp(in[0], low, high);
    };
  }
  return [](const Operands& in) {
    const Tensor raised = in.has(1) ? maximum(in[0], reshape(in[1], {})) : in[0];
    return in.has(2) ? minimum(raised, reshape(in[2], {})) : raised;
  };
}

Lowering bind_where(Binding& node) {
  node.yields(node.input_element(1));
  return [](const Operands& in) { return select(in[0], in[1], in[2]); };
}

// A cast to a small float is quantisation, which both sides do.
Lowering cast_to_small_float(Format format, Binding& node) {
  node.quantises();
  const bool saturates = node.flag("saturate", true);
  if (format != Format::e8m0)
    return [=](const Operands& in) { return to_small_float(in[0], format, saturates); };
  const auto toward = node.choice<Toward>(
      "round_mode", {{"up", Toward::up}, {"down", Toward::down}, {"nearest", Toward::nearest}});
  return [=](const Operands& in) { return to_power_of_two(in[0], toward, saturates); };
}

// The executor converts every result to its output's type, so most casts have nothing left to do.
Lowering cast_to(Element type, Binding& node) {
  node.yields(type);
  node.ignore("saturate");
  node.ignore("round_mode");
  if (type.encoding && is_small_float(type.encoding))
    return cast_to_small_float(*type.encoding, node);
  if (!is_float(type.dtype) && type.dtype != DType::boolean) node.truncates();
  if (!type.encoding) return [](const Operands& in) { return in[0]; };
  return [format = *type.encoding](const Operands& in) { return to_four_bits(in[0], format); };
}

Lowering bind_cast_like(Binding& node) {
  node.keeps_exact({1});
  return cast_to(node.input_element(1), node);
}

Lowering bind_dropout(Binding& node) {
  node.ignore("ratio");
  node.ignore("seed");
  node.keeps_exact({1});
  if (node.opset() >= 10) node.yields(DType::boolean, 1);
  return [](const Operands& in) {
    if (in.has(2) && in.scalar<bool>(2) && (!in.has(1) || in.scalar<double>(1) != 0)) {
      throw UnsupportedError("training mode");
    }
    return Tensors{in[0], full(in[0].backend(), DType::boolean, in[0].shape(), 1)};
  };
}

}  // namespace

OpRows elementwise_ops() {
  return {
      function("Abs", Unary::abs, Role::scale),
      function("Acos", Unary::acos),
      function("Acosh", Unary::acosh),
      function("Asin", Unary::asin),
      function("Asinh", Unary::asinh),
      function("Atan", Unary::atan),
      function("Atanh", Unary::atanh),
      to_whole("Ceil", Unary::ceil),
      function("Cos", Unary::cos),
      function("Cosh", Unary::cosh),
      function("Erf", Unary::erf),
      function("Exp", Unary::exp),
      function("Expm1", Unary::expm1),
      to_whole("Floor", Unary::floor),
      function("Log", Unary::log),
      function("Log1p", Unary::log1p),
      function("Neg", Unary::negate, Role::scale),
      to_whole("Round", Unary::round_even),
      function("Sigmoid", Unary::sigmoid),
      function("Sign", Unary::sign),
      function("Sin", Unary::sin),
      function("Sinh", Unary::sinh),
      function("Sqrt", Unary::sqrt),
      function("Tan", Unary::tan),
      function("Tanh", Unary::tanh),
      {"Reciprocal", Role::general, plain([](const Operands& in) { return reciprocal(in[0]); })},

      pair("Add", Binary::add, Role::sum),
      pair("Sub", Binary::subtract, Role::sum),
      pair("Mul", Binary::multiply, Role::scale),
      fold("Sum", Binary::add, Role::sum),
      fold("Min", Binary::minimum),
      fold("Max", Binary::maximum),
      {"Mean", Role::sum, plain([](const Operands& in) {
         return folded(Binary::add, in) / static_cast<double>(in.all().size());
       })},
      pair("Div", Role::scale, divide),
      pair("Pow", Role::general, power),
      {"Mod", Role::general, bind_mod},
      {"Clip", Role::general, bind_clip},
      {"Where", Role::general, bind_where},

      comparison("Equal", Binary::equal, 0),
      comparison("Less", Binary::less, 0),
      comparison("LessOrEqual", Binary::less_equal, 0),
      comparison("Greater", Binary::less, 1),
      comparison("GreaterOrEqual", Binary::less_equal, 1),
      pair("And", Binary::minimum),
      pair("Or", Binary::maximum),
      predicate("Not", [](const Operands& in) { return logical_not(in[0]); }),
      predicate("Xor", [](const Operands& in) { return logical_not(equal(in[0], in[1])); }),
      predicate("IsNaN", [](const Operands& in) { return logical_not(equal(in[0], in[0])); }),
      {"IsInf", Role::general, bind_is_inf},

      {"Cast", Role::move,
       [](Binding& node) { return cast_to(element_from_code(node.integer("to")), node); }},
      {"CastLike", Role::move, bind_cast_like},
      {"Identity", Role::move, plain([](const Operands& in) { return in[0]; })},
      {"Dropout", Role::move, bind_dropout},
  };
}

}  // namespace opdiff::onnx
