#include <limits>

#include "import/tensorflow/ops/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/math/bits.h"
#include "ops/movement/list.h"

namespace opdiff::tf {
namespace {

using namespace ops;

using OfOne = Tensor (*)(const Tensor&);
using OfTwo = Tensor (*)(const Tensor&, const Tensor&);

OpRow of_one(std::string_view types, OfOne apply, Role role = Role::general) {
  return {types, role, plain([apply](const Operands& in) { return apply(in[0]); })};
}

OpRow of_two(std::string_view types, OfTwo apply, Role role = Role::general) {
  return {types, role, plain([apply](const Operands& in) { return apply(in[0], in[1]); })};
}

OpRow native(std::string_view types, Unary op, Role role = Role::general) {
  return {types, role, [op](Binding& node) -> Lowering {
            if (op == Unary::floor || op == Unary::ceil) node.truncates();
            if (op == Unary::round_even) node.rounds();
            return [op](const Operands& in) { return unary(op, in[0]); };
          }};
}

OpRow native(std::string_view types, Binary op, Role role = Role::general) {
  return {types, role, plain([op](const Operands& in) { return binary(op, in[0], in[1]); })};
}

OpRow test(std::string_view types, const Lowering& lowering, std::string_view typed = "T") {
  return {types, Role::general,
          [lowering](Binding& node) {
            // Shapes that do not broadcast are an error here, whatever this says.
            node.ignore("incompatible_shape_error");
            node.yields(DType::boolean);
            return lowering;
          },
          typed};
}

OpRow order(std::string_view types, Binary op, size_t left, std::string_view typed = "T") {
  return test(types, [=](const Operands& in) { return binary(op, in[left], in[1 - left]); }, typed);
}

Tensor zero_where_zero(const Tensor& x, const Tensor& otherwise) {
  return select(logical_not(x), scalar_like(otherwise, 0), otherwise);
}

Tensor floored_quotient(const Tensor& a, const Tensor& b) {
  return is_float(a.dtype()) ? unary(Unary::floor, a / b) : (a - floored_remainder(a, b)) / b;
}

Tensor truncated_quotient(const Tensor& a, const Tensor& b) {
  if (!is_float(a.dtype())) return divide(a, b);
  const Tensor quotient = a / b;
  return unary(Unary::sign, quotient) * unary(Unary::floor, abs(quotient));
}

Tensor squared(const Tensor& x) { return x * x; }

Results add_all(const Operands& in) {
  Tensor total = in[0];
  for (const Tensor& next : in.all().subspan(1)) {
    total = total.list() != nullptr ? add_lists(total, next) : total + next;
  }
  return total;
}

// The older op lets a vector choose whole rows.
Results select_rows(const Operands& in) {
  Tensor condition = in[0];
  while (condition.rank() < in[1].rank()) condition = insert_axis(condition, -1);
  return select(condition, in[1], in[2]);
}

// The executor converts every result to its output's type, so a cast has nothing left to do.
Lowering bind_cast(Binding& node) {
  const DType type = node.type("DstT");
  if (node.flag("Truncate") && is_float(type)) throw UnsupportedError("Truncate=true");
  node.yields(type);
  if (!is_float(type) && type != DType::boolean) node.truncates();
  return [](const Operands& in) { return in[0]; };
}

// Keras reads a float's sign so.
Lowering bind_bitcast(Binding& node) {
  const DType from = node.input_type(0);
  const DType to = node.type("type");
  if (size_of(from) != size_of(to)) throw UnsupportedError("types of two widths");
  node.yields(to);
  node.keeps_exact({0});
  node.keeps_outputs_exact(0);
  return [=](const Operands& in) { return reinterpret(in[0], from, to); };
}

}  // namespace

OpRows elementwise_ops() {
  using X = const Tensor&;
  using In = const Operands&;
  return {
      native("Abs", Unary::abs, Role::scale),
      native("Acos", Unary::acos),
      native("Acosh", Unary::acosh),
      native("Asin", Unary::asin),
      native("Asinh", Unary::asinh),
      native("Atan", Unary::atan),
      native("Atanh", Unary::atanh),
      native("Ceil", Unary::ceil),
      native("Cos", Unary::cos),
      native("Cosh", Unary::cosh),
      native("Erf", Unary::erf),
      native("Erfc", Unary::erfc),
      native("Exp", Unary::exp),
      native("Expm1", Unary::expm1),
      native("Floor", Unary::floor),
      native("Log", Unary::log),
      native("Log1p", Unary::log1p),
      native("Neg", Unary::negate, Role::scale),
      native("Round Rint", Unary::round_even),
      native("Sigmoid", Unary::sigmoid),
      native("Sign", Unary::sign),
      native("Sin", Unary::sin),
      native("Sinh", Unary::sinh),
      native("Sqrt", Unary::sqrt),
      native("Tan", Unary::tan),
      native("Tanh", Unary::tanh),
      of_one("Reciprocal Inv", reciprocal),
      of_one("Rsqrt", [](X x) { return reciprocal(sqrt(x)); }),
      of_one("Square", squared, Role::scale),

      // Each takes the function's result, and then the gradient.
      of_two(
          "ReciprocalGrad InvGrad", [](X y, X dy) { return -(dy * y * y); }, Role::scale),
      of_two(
          "RsqrtGrad", [](X y, X dy) { return dy * y * y * y * -0.5; }, Role::scale),
      of_two(
          "SigmoidGrad", [](X y, X dy) { return dy * y * (-y + 1); }, Role::scale),
      of_two(
          "SqrtGrad", [](X y, X dy) { return dy * 0.5 / y; }, Role::scale),
      of_two(
          "TanhGrad", [](X y, X dy) { return dy * (-(y * y) + 1); }, Role::scale),

      native("Add AddV2", Binary::add, Role::sum),
      native("Sub", Binary::subtract, Role::sum),
      native("Mul", Binary::multiply, Role::scale),
      native("Maximum", Binary::maximum),
      native("Minimum", Binary::minimum),
      {"AddN", Role::sum, plain(add_all)},
      of_two("Div RealDiv", divide, Role::scale),
      of_two(
          "DivNoNan", [](X a, X b) { return zero_where_zero(b, a / b); }, Role::scale),
      of_two(
          "MulNoNan", [](X a, X b) { return zero_where_zero(b, a * b); }, Role::scale),
      of_two(
          "Xdivy", [](X a, X b) { return zero_where_zero(a, a / b); }, Role::scale),
      of_two("Xlogy", [](X a, X b) { return zero_where_zero(a, a * log(b)); }),
      of_two("Xlog1py", [](X a, X b) { return zero_where_zero(a, a * unary(Unary::log1p, b)); }),
      of_two("FloorDiv", floored_quotient),
      of_two("FloorMod", floored_remainder),
      of_two("TruncateDiv", truncated_quotient),
      of_two("Mod TruncateMod", truncated_remainder),
      of_two("Pow", power),
      of_two(
          "SquaredDifference", [](X a, X b) { return squared(a - b); }, Role::centre),
      {"ClipByValue", Role::general,
       plain([](In in) { return maximum(minimum(in[0], in[2]), in[1]); })},
      {"Select", Role::general, plain(select_rows)},
      {"SelectV2", Role::general, plain([](In in) { return select(in[0], in[1], in[2]); })},

      order("Equal", Binary::equal, 0),
      order("Less", Binary::less, 0),
      order("LessEqual", Binary::less_equal, 0),
      order("Greater", Binary::less, 1),
      order("GreaterEqual", Binary::less_equal, 1),
      order("LogicalAnd", Binary::minimum, 0, ""),
      order("LogicalOr", Binary::maximum, 0, ""),
      test(
          "LogicalNot", [](In in) { return logical_not(in[0]); }, ""),
      test("NotEqual", [](In in) { return logical_not(equal(in[0], in[1])); }),
      test("IsNan", [](In in) { return logical_not(equal(in[0], in[0])); }),
      test("IsInf", [](In in) { return is_infinite(in[0], true, true); }),
      test("IsFinite", [](In in) { return abs(in[0]) < std::numeric_limits<double>::infinity(); }),

      of_two("BitwiseAnd", [](X a, X b) { return combine_bits(a, b, std::bit_and()); }),
      of_two("BitwiseOr", [](X a, X b) { return combine_bits(a, b, std::bit_or()); }),
      of_two("BitwiseXor", [](X a, X b) { return combine_bits(a, b, std::bit_xor()); }),

      {"Bitcast", Role::general, bind_bitcast, "T type"},
      {"Cast", Role::move, bind_cast, "SrcT DstT"},
  };
}

}  // namespace opdiff::tf
